# frozen_string_literal: true

require "capture_reader"

# For tests of rt-convert --to rtf.
module Rewriting
  # Returns the new capture's name, having checked that our reader, the independent one and zstd accept it.
  def rewrite(*arguments, **options)
    name = "out#{@rewritten = (@rewritten || 0) + 1}.rtf"
    @said = tool!("rt-convert", *arguments, "--to", "rtf", "-o", name, **options).err
    tool!("rt-analyze", "verify", name)
    assert_predicate CaptureReader.read(path(name)), :complete?
    assert_equal 0, execute("zstd", "-tq", name).status
    name
  end

  def plain_bytes(name)
    execute("zstd", "-dc", name, binmode: true).out.b
  end

  def edits(name)
    analyze("info", name)["system"].fetch("rewritten", "").split(",")
  end

  # What `top` in each profile, `threads`, `gc` and `spans` say.
  def reports(name, *selection, profiles: %w[cpu wall], commands: %w[gc spans])
    all = profiles.to_h { |profile| [profile, ranking(name, "--profile", profile, *selection)] }
    all["threads"] = analyze("threads", name, *selection)["threads"]
                     .select { |thread| thread.any? { |key, value| key.end_with?("_ns") && value.positive? } }
                     .sort_by { |thread| thread.values_at("run", "pid", "tid") }
    commands.each { |command| all[command] = analyze(command, name, "-n", 0, *selection) }
    # A script has no options, so there only its events tell what was traced.
    all.each_value { |report| report.delete("traced") if report.is_a?(Hash) }
  end

  def ranking(*arguments)
    top = analyze("top", *arguments, "--lines", "-n", 0)
    [top["total"], top["count"], top["functions"].sort_by(&:to_s)]
  end

  # Asserts that a cut reports what the original does under the same selection, and returns its name.
  def assert_cuts_alike(name, *selection, **options)
    cut = rewrite(name, *selection)
    expected = reports(name, *selection, **options)
    reports(cut, **options).each do |report, actual|
      assert_equal expected[report], actual, "#{report} of #{name} #{selection.join(' ')}"
    end
    cut
  end
end
