# frozen_string_literal: true

require "rewriting"
require "tracing"

# Real recordings on their way to a bug report: redacted, cut, merged and fitted.
class ShareTest < TracingTest
  include Rewriting

  SECRETS = %w[argument user directory key value thread span mark log counter eval only output].freeze
  CALLS = { profiles: %w[cpu wall calls call-count alloc] }.freeze

  SECRETIVE = <<~'RUBY'
    require "rtrace"
    module Shop
      def self.sell
        Rtrace.span("SECRETspan") { Rtrace.mark("SECRETmark") }
        Rtrace.log("SECRETlog")
        Rtrace.counter("SECRETcounter", 1)
        eval("def self.evaluated; raise 'SECRETmessage'; end", binding, "SECRETeval")
        evaluated
      rescue RuntimeError
        sleep 0.1
      end
    end
    Thread.new do
      Thread.current.name = "SECRETthread"
      Shop.sell
      Rtrace.span("SECRETspan too") { sleep 0.2 }
    end.join
  RUBY

  BUSY = <<~'RUBY'
    require "rtrace"
    def leaf(number)
      "x" * number
    end
    Thread.new { sleep }
    30.times do |round|
      Rtrace.span("round #{round % 3}") do
        700.times { |number| leaf(number % 500) }
        GC.start(full_mark: false)
      end
      sleep 0.01
    end
  RUBY

  def record_source(file, source, *options, arguments: [], prefix: [])
    FileUtils.mkdir_p(File.dirname(path(file)))
    File.write(path(file), source)
    command = [RUBY, "--disable-gems", "-I", File.join(ROOT, "ruby/lib"), path(file), *arguments]
    result = execute(*prefix, *recorder(*options, "--", *command))
    assert_equal 0, result.status, result.err
  end

  # Returns the secrets that were planted in SECREToutput.rtf.
  def record_secrets
    as_host = ["unshare", "--uts", "sh", "-c", 'echo SECREThost >/proc/sys/kernel/hostname && exec "$@"', "-"]
    has_own_host = execute(*as_host, "true").status.zero?
    record_source("home/SECRETuser/SECRETdirectory/lib/shop/sell.rb", SECRETIVE, "-o", "SECREToutput.rtf",
                  "--trace", "calls,raise,spans,alloc", "--meta", "SECRETkey=a --trace SECRETvalue",
                  "--only", "Shop.*", "--only=SECRETonly#*",
                  arguments: ["SECRETargument"], prefix: has_own_host ? as_host : [])
    SECRETS.map { |name| "SECRET#{name}" } + [@dir] + (has_own_host ? ["SECREThost"] : [])
  end

  def test_no_planted_secret_survives_redaction
    secrets = record_secrets
    original = plain_bytes("SECREToutput.rtf")
    listed = tool!("rt-analyze", "info", "SECREToutput.rtf", "--full").out[/^Private text.*/m]
    [original, listed, analyze("info", "SECREToutput.rtf")["private"].to_s].product(secrets) do |text, secret|
      assert_includes text, secret
    end
    redacted = rewrite("SECREToutput.rtf", "--redact")
    [File.binread(path(redacted)), plain_bytes(redacted)].product(secrets + ["SECRET"]) do |bytes, secret|
      refute_includes bytes, secret
    end
    assert_equal "--trace calls,raise,spans,alloc --only [redacted] --only [redacted]",
                 analyze("info", redacted)["system"]["options"]
    assert_empty analyze("info", redacted)["private"]
    assert_equal folded("SECREToutput.rtf"), folded(redacted)
    files = analyze("top", redacted, "-n", 0)["functions"].map { |row| row["file"] }
    assert_includes files, "lib/shop/sell.rb"
    assert_equal %w[span-1 span-2], analyze("spans", redacted)["spans"].map { |row| row["name"] }.sort
  end

  def test_a_real_recording_of_system_calls_is_redacted_and_cut
    need Process.uid.zero?, "root, for BPF"
    source = "3.times { sleep 0.1; File.read('/SECRETmissing') rescue nil }"
    record_source("SECRETdirectory/lib/open.rb", source, "-o", "SECREToutput.rtf", "--syscalls", "all")
    redacted = rewrite("SECREToutput.rtf", "--redact")
    refute_includes plain_bytes(redacted), "SECRET"
    assert_empty analyze("info", redacted)["private"]
    original, shared = ["SECREToutput.rtf", redacted].map { |name| analyze("syscalls", name, "-n", 0) }
    assert_equal original.values_at("calls", "errors"), shared.values_at("calls", "errors")
    assert_includes shared["errors"].map { |row| row.values_at("call", "error") }, %w[openat ENOENT]
    halves = [%w[--until 150ms], %w[--since 150ms]].map { |half| rewrite(redacted, *half) }
    assert_equal original.values_at("count", "total_ns"),
                 analyze("syscalls", *halves).values_at("count", "total_ns")
  end

  def record_busy(*options)
    record_source("busy.rb", BUSY, "--trace", "calls,gc,alloc,spans,retained", "--flush", "50ms", *options)
  end

  def test_cuts_of_a_real_trace_report_what_selections_do
    record_busy("-o", "app.rtf", "--epoch", "100ms")
    # Between two rounds there is no span, and next to no chance of a pause, but a sample and open calls.
    ends = events(:span_end).map(&:time)
    assert_cuts_alike("app.rtf", "--since", "#{ends[7] + 4_000_001}ns",
                      "--until", "#{ends[22] + 5_000_000}ns", **CALLS)
    assert_cuts_alike("app.rtf", "--since", "#{ends[12] - 700_003}ns", commands: [], **CALLS)
    copy = assert_cuts_alike("app.rtf", profiles: %w[wall calls retained])
    assert_operator File.size(path(copy)), :<, File.size(path("app.rtf"))
  end

  def test_rotated_files_merge_in_any_order
    record_busy("-o", "app.rtf", "--rotate", "100ms")
    pieces = Dir[path("app-*.rtf")].sort
    assert_operator pieces.size, :>, 2
    File.binwrite(path("whole.rtf"), pieces.map { |piece| File.binread(piece) }.join)
    merged = rewrite(*pieces.reverse, pieces[1])
    options = { profiles: %w[wall calls call-count retained] }
    assert_equal reports("whole.rtf", **options), reports(merged, **options)
    assert_equal [[pieces.size], ["merged"]],
                 [analyze("info", "whole.rtf")["run_details"].map { |run| run["pieces"] }, edits(merged)]
  end

  def test_a_size_limit_drops_traced_events_before_samples_and_no_longer_claims_them
    record_busy("-o", "app.rtf")
    fitted = rewrite("app.rtf", "--max-size", "20K")
    assert_operator File.size(path(fitted)), :<=, 20_480
    facts = analyze("info", fitted)
    [@said, facts["notices"].join].each { |text| assert_match(/allocations, dropped the traced calls/, text) }
    assert_equal "gc,spans,retained", facts["run_details"].first["traced"]
    assert_equal reports("app.rtf"), reports(fitted)
    assert_match(/needs traced calls/, tool("rt-analyze", "top", fitted, "--profile", "calls").err)
  end
end
