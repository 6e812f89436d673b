# frozen_string_literal: true

require "offline_test"
require "socket"
require "time"
require "uri"
require "zlib"

# What docs/fleet.md shows: its query in the real DuckDB, and its script against a mock of the servers.
class FleetTest < OfflineTest
  DUCKDB = File.join(ROOT, "tests/consumers/bin/duckdb")
  Request = Struct.new(:target, :type, :body)

  def rails_capture(name, server)
    capture(name, meta: { "server" => server }) do
      action = ["Puma::Server#run", "ShopController#prices", "ShopController#answer"]
      sample(0, 1200, action)
      sample(1200, 1500, action, state: :gc)
      sample(1500, 2000, action, state: :gvl_wait)
      sample(2000, 2100, ["ShopController#stock", c_method("Kernel#sleep")], state: :blocked)
      sample(2100, 9000, ["Puma::Server#run"], state: :blocked)
      finish(9000)
    end
  end

  def test_the_query_in_the_manual
    need File.executable?(DUCKDB), "tests/consumers/install, with micromamba"
    FileUtils.mkdir_p(path("jsonl"))
    2.times { |index| tool!("rt-convert", rails_capture("app.rtf", "web1"), "-o", "jsonl/#{index}.jsonl") }
    query = File.read(File.join(ROOT, "docs/fleet.md"))[/^```sql\n(.*?)^```/m, 1]
    offline = "set autoinstall_known_extensions = false;"
    result = execute({ "HOME" => @dir }, DUCKDB, "-json", "-c", offline + query)
    assert_equal 0, result.status, result.err
    assert_equal [["ShopController#prices", 2.4, 0.6, 1.0, 0, "web1"],
                  ["ShopController#stock", 0, 0, 0, 0.2, "web1"]],
                 pluck(JSON.parse(result.out), *%w[action cpu_s gc_s gvl_wait_s blocked_s worst_server])
  end

  # Runs the script against a server that always gives this status. Returns its result and the requests.
  def send_profiles(kind, status, *captures)
    need system("curl --version && jq --version", out: File::NULL), "curl and jq"
    requests = []
    server = TCPServer.new("127.0.0.1", 0)
    thread = Thread.new { loop { answer(server.accept, status, requests) } }
    environment = { "PATH" => "#{File.join(BUILD, 'bin')}:#{ENV.fetch('PATH')}", "no_proxy" => "127.0.0.1" }
    url = "http://127.0.0.1:#{server.addr[1]}/"
    [execute(environment, File.join(ROOT, "samples/fleet/send"), kind, url, "shop", *captures), requests]
  ensure
    thread&.kill&.join
    server&.close
  end

  def answer(client, status, requests)
    head = client.gets("\r\n\r\n")
    body = client.read(Integer(head[/^content-length: (\d+)/i, 1]))
    requests << Request.new(head[/\APOST (\S+)/, 1], head[/^content-type: (\S+)/i, 1], body)
    client.write("HTTP/1.1 #{status} Status\r\nContent-Length: 3\r\nConnection: close\r\n\r\nwhy")
    client.close
  end

  # The sum of the last values. Parca refuses a profile whose ids aren't 1, 2, 3 and so on.
  def total_of(pprof)
    decode = %W[protoc --decode=perftools.profiles.Profile -I #{ROOT}/schema pprof.proto]
    text = execute(*decode, stdin_data: Zlib.gunzip(pprof), binmode: true).out
    %w[mapping function location].each do |table|
      ids = text.scan(/^#{table} {\n  id: (\d+)/).flatten.map(&:to_i)
      assert_equal (1..[ids.size, 1].max).to_a, ids, table
    end
    text.scan(/^sample {.*?^}/m).sum { |sample| Integer(sample.scan(/value: (\d+)/).last.first) }
  end

  def test_pyroscope_gets_each_finished_file_once
    files = [shop_capture("app-1.rtf"), capture("app-2.rtf") { sample(0, 10, ["growing"]) && flush(10) }]
    result, = send_profiles("pyroscope", 429, *files)
    assert_equal 1, result.status
    assert_match(/why.*the cpu profile of app-1.rtf has not been sent/m, result.err)

    result, requests = send_profiles("pyroscope", 200, *files)
    assert_equal 0, result.status, result.err
    assert_equal([700 * MS, 3000 * MS], requests.map { |request| total_of(request.body) })
    from = Time.parse(analyze("info", "app-1.rtf")["run_details"].first["started"]).to_i
    uri = URI(requests.first.target)
    assert_equal ["/ingest", { "format" => "pprof", "name" => "shop{host=#{Socket.gethostname}}",
                               "from" => from.to_s, "until" => (from + 1).to_s }],
                 [uri.path, URI.decode_www_form(uri.query).to_h]
    assert_empty send_profiles("pyroscope", 200, *files).last
  end

  def test_a_redirect_is_not_acceptance
    result, = send_profiles("parca", 302, shop_capture)
    assert_equal 1, result.status
    assert_match(/answered 302/, result.err)
    assert_equal ["app.rtf"], Dir.children(@dir)
  end

  def test_a_new_file_with_an_old_name_is_sent
    FileUtils.touch(%w[cpu wall].map { |profile| path("app.rtf.#{profile}.sent") }, mtime: Time.now - 3600)
    assert_equal 2, send_profiles("parca", 200, shop_capture).last.size
    assert_empty send_profiles("parca", 200, "app.rtf").last
  end

  def test_a_pattern_that_matches_nothing_is_reported
    result, = send_profiles("parca", 200, "app-*.rtf")
    assert_equal [1, "send: there is no file app-*.rtf\n"], [result.status, result.err]
  end

  def test_parca_gets_json
    result, requests = send_profiles("parca", 200, shop_capture)
    assert_equal 0, result.status, result.err
    assert_equal [["/api/profiles/writeraw", "application/json"]],
                 pluck(requests.map(&:to_h), :target, :type).uniq
    sent = requests.map do |request|
      series = JSON.parse(request.body)["series"].first
      labels = pluck(series["labels"]["labels"], "name", "value").to_h
      [*labels.values_at("__name__", "service_name"),
       total_of(series["samples"].first["rawProfile"].unpack1("m0"))]
    end
    assert_equal [["rtrace_cpu", "shop", 700 * MS], ["rtrace_wall", "shop", 3000 * MS]], sent
  end
end
