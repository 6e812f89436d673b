# frozen_string_literal: true

require "offline_test"
require "rewriting"

# What --redact keeps and removes in captures whose contents are known, and how file(1) knows a capture.
class RedactTest < OfflineTest
  include Rewriting

  PATHS = {
    "/home/SECRET/work/SECRET/lib/shop/cart.rb" => "lib/shop/cart.rb",
    "/srv/SECRET/releases/7/app/models/admin/user.rb" => "app/models/admin/user.rb",
    "/SECRET/config/initializers/redis.rb" => "config/initializers/redis.rb",
    "/SECRET/bin/rails" => "bin/rails", "lib/shop.rb" => "lib/shop.rb", "-e" => "-e",
    "/home/SECRET/.gem/ruby/3.1.0/gems/rack-3.0.8/lib/rack.rb" => "/gems/rack-3.0.8/lib/rack.rb",
    "/SECRET/vendor/bundler/gems/puma-ab12cd/lib/puma.rb" => "/bundler/gems/puma-ab12cd/lib/puma.rb",
    "/home/SECRET/.rbenv/3.1.2/lib/ruby/3.1.0/net/http.rb" => "/lib/ruby/3.1.0/net/http.rb",
    "<internal:kernel>" => "<internal:kernel>", "/SECRET/libssl.so.3" => "libssl.so.3",
    "/home/SECRET/report.rb" => "report.rb", "/home/test/report.rb" => "report.rb",
    "../SECRET/main.rb" => "main.rb", "/var/lib/SECRET/workspace/main.rb" => "main.rb",
    "/srv/app/SECRET/main.rb" => "main.rb", "/home/SECRET/lib/SECRET/main.rb" => "main.rb",
    "/home/SECRET/gems/SECRET/main.rb" => "main.rb", "/x/lib/SECRET/lib/a.rb" => "lib/a.rb",
    "/x/lib/../SECRET/main.rb" => "main.rb", "/x/gems/rack-3.0/../../SECRET/main.rb" => "main.rb",
    "(eval at /SECRET/lib/a.rb:1)" => "file-1", "SECRET" => "file-2", "/home/SECRET" => "file-3",
    "for SECRET.rb" => "file-4", "<internal:/SECRET/lib/ruby/3.1.0/a.rb>" => "/lib/ruby/3.1.0/a.rb",
    "/SECRET/" => "file-5", "#{'/SECRET' * 100}/a.rb" => "file-6"
  }.freeze

  def paths_capture
    capture do
      PATHS.each_key.with_index { |file, time| sample(time, time + 1, [at("method#{time}", file)]) }
      finish(PATHS.size)
    end
  end

  def files_in(name)
    files = pluck(analyze("top", name, "-n", 0)["functions"], "name", "file").to_h
    PATHS.keys.each_with_index.to_h { |file, index| [file, files["method#{index}"]] }
  end

  def test_cuts_paths_to_their_project_or_library
    redacted = rewrite(paths_capture, "--redact")
    assert_equal PATHS, files_in(redacted)
    assert_equal PATHS, files_in(rewrite(redacted, "--redact"))
    refute_includes plain_bytes(redacted), "SECRET"
    categories = pluck(analyze("top", redacted, "-n", 0)["functions"], "file", "category").to_h
    assert_equal %w[gem stdlib], categories.values_at("/gems/rack-3.0.8/lib/rack.rb",
                                                      "/lib/ruby/3.1.0/net/http.rb")
  end

  def test_removes_paths_from_names
    capture do
      sample(0, 1, [at("View#__home_secret_app_views_show_erb__1", "/home/secret/app/views/show.erb")])
      sample(1, 2, ["#<File:/home/secret>.read", c_method("Integer#/"), at("load_app_config", "/app/a.rb")])
      finish(2)
    end
    assert_equal [["View#_app_views_show_erb__1"], ["code-1", "Integer#/", "load_app_config"]],
                 folded(rewrite("app.rtf", "--redact")).keys.sort
  end

  def test_distinct_names_stay_distinct_and_equal_ones_equal
    capture do
      ["span-2", "SECRET a", "SECRET b", "SECRET a"].each_with_index do |name, time|
        thread(100 + time, name)
        span(time, time + 1, name)
      end
      finish(4)
    end
    redacted = rewrite("app.rtf", "--redact")
    assert_equal({ "span-1" => 1, "span-2" => 2, "span-3" => 1 },
                 stacks_in_ms(redacted, "--profile", "spans"))
    names = pluck(analyze("info", redacted)["threads"], "name")
    assert_equal %w[thread-1 thread-2 thread-3 thread-2], names
  end

  def test_keeps_every_figure_and_says_that_it_is_redacted
    redacted = rewrite(shop_capture, "--redact")
    assert_equal top("app.rtf", "--profile", "wall"), top(redacted, "--profile", "wall")
    facts = analyze("info", redacted)
    assert_equal [{}, { "rewritten" => "redacted" }], facts.values_at("meta", "system")
    assert_match(/^ +redacted$/, tool!("rt-analyze", "info", redacted).out)
    assert_equal %w[cut-start redacted], edits(rewrite(redacted, "--since", "1ms"))
  end

  def test_a_reason_in_free_text_is_private
    capture do
      lost(1, 3, "ring_full")
      lost(1, 4, "can't read /SECRET")
      notice(1, "SECRET")
      finish(2)
    end
    assert_equal [{ "ring_full" => 3, "reason-1" => 4 }, ["redacted-notice-1"]],
                 analyze("info", rewrite("app.rtf", "--redact")).values_at("lost", "notices")
  end

  def test_info_lists_what_is_private_and_shortens_long_lists
    capture(epoch: 10) do
      thread(100, "replaced at once")
      rename(100, "main")
      30.times do |time|
        log(time, "line #{time}\e")
        flush(time)
      end
      finish(30)
    end
    found = analyze("info", "app.rtf")["private"]
    assert_equal({ "hosts" => "testhost", "commands" => "ruby app.rb", "logs" => "line 0\e",
                   "reasons" => "the script ended", "other" => "replaced at once" },
                 found.transform_values { |topic| topic["values"].first })
    assert_equal [30, 20], [found["logs"]["count"], found["logs"]["values"].size]
    assert_match(/line 19\\x1B\n +and 10 more.*--redact/m, tool!("rt-analyze", "info", "app.rtf").out)
    assert_includes tool!("rt-analyze", "info", "app.rtf", "--full").out, "line 29"
  end

  def test_info_finds_nothing_private_after_redaction
    [paths_capture, hostile_capture, traced_capture, *Dir[File.join(ROOT, "tests/golden/1.1/*.rtf")]]
      .each { |name| assert_empty analyze("info", rewrite(name, "--redact"))["private"], name }
    damage_chunk(objects_capture, 0)
    assert_empty analyze("info", rewrite("objects.rtf", "--redact"))["private"]
  end

  def test_file_tells_a_capture_from_rich_text_and_from_zstd
    File.write(path("letter.rtf"), "{\\rtf1\\ansi Hello}")
    File.binwrite(path("other.zst"), [0x184D2A57, 76].pack("V2") + ("x" * 76))
    magic = ["file", "-b", "-m", File.join(ROOT, "schema/rtrace.magic")]
    result = execute(*magic, shop_capture, File.join(ROOT, "tests/golden/1.0/plain.rtf"))
    assert_equal ["rtrace capture, format 1.5\nrtrace capture, format 1.0\n", ""], [result.out, result.err]
    assert_equal "application/x-rtrace\n", execute(*magic, "--mime-type", "app.rtf").out
    refute_match(/rtrace/, execute(*magic, "letter.rtf", "other.zst").out)
  end
end
