# frozen_string_literal: true

require "offline_test"

# How the tools get through a large capture. tests/unit/test_convert_shortcuts.c tries it on random runs.
class LargeCapturesTest < OfflineTest
  def synopsis_capture
    FileUtils.cp(File.join(ROOT, "tests/golden/1.5/synopsis.rtf"), path("app.rtf"))
    "app.rtf"
  end

  def test_info_says_when_it_has_read_only_the_synopsis
    quick = analyze("info", synopsis_capture)
    assert_equal [false, true, { "full" => 5 }, 3],
                 [*quick.values_at("checked", "complete", "lost"), quick["events"]["sample"]]
    assert_equal quick.merge("checked" => true), analyze("info", "app.rtf", "--full")
    assert_match(/\ACapture: .*, finished\n +not checked: .*--full/,
                 tool!("rt-analyze", "info", "app.rtf").out)
    assert_match(/\ACapture: .*, complete\nRun:/, tool!("rt-analyze", "info", "app.rtf", "--full").out)
  end

  def test_damage_is_found_wherever_chunks_are_read
    damage_chunk(synopsis_capture, 1)
    assert_equal [false, 0], analyze("info", "app.rtf").values_at("checked", "damage_count")
    assert_equal [true, 1], analyze("info", "app.rtf", "--full").values_at("checked", "damage_count")
    assert_equal 1, tool("rt-analyze", "verify", "app.rtf").status
    [%w[rt-analyze top], %w[rt-convert --to rtf -o -]].each do |command|
      assert_match(/fails its checksum/, tool!(*command, "app.rtf", "--until", "1us").err)
      refute_match(/checksum/, tool!(*command, "app.rtf", "--since", "2.5us").err)
    end
  end

  def test_a_piece_that_has_lost_or_gained_bytes_is_read_in_full
    bytes = File.binread(path(synopsis_capture))
    starts = chunk_starts(bytes)
    [bytes[0...starts[1]] + bytes[starts[2]..], bytes.dup.insert(starts[1], "junk"),
     bytes.chop].each do |changed|
      File.binwrite(path("app.rtf"), changed)
      assert_equal [true, false], analyze("info", "app.rtf").values_at("checked", "complete")
    end
  end

  def test_info_lists_the_text_that_only_the_synopsis_still_has
    whole = analyze("info", synopsis_capture, "--full")["private"]
    bytes = File.binread(path("app.rtf"))
    File.binwrite(path("tail.rtf"), bytes[chunk_starts(bytes).last..])
    assert_equal whole.transform_values { |topic| topic["values"].sort },
                 (analyze("info", "tail.rtf")["private"].transform_values { |topic| topic["values"].sort })
  end

  def test_a_copy_of_a_large_import_has_several_epochs
    tail = Array.new(999) { |depth| "f#{depth % 10}" }.join(";")
    File.write(path("big.folded"), Array.new(1500) { |root| "root#{root};#{tail} 1\n" }.join)
    tool!("rt-convert", "big.folded", "-o", "big.rtf")
    assert_operator analyze("info", "big.rtf")["epochs"], :>, 1
  end

  def test_outputs_do_not_depend_on_jobs
    capture(epoch: 10) do
      frames(Array.new(50) { |index| "method#{index}" })
      40.times do |round|
        thread(100 + round)
        many_stacks(2500 + round, 1, 8, 50)
        flush((round + 1) * 3000)
      end
      finish(120_000)
    end
    assert_operator File.size(path("app.rtf")), :>, 300_000
    [%w[rt-analyze top -n 0], *%w[pprof flamegraph].map do |to|
                                %W[rt-convert --to #{to} -o -]
                              end].each do |command|
      alone, shared = %w[1 3].map { |jobs| tool!(*command, "app.rtf", "--jobs", jobs, binmode: true) }
      assert_equal [alone.out, alone.err], [shared.out, shared.err]
    end
    assert_fails(/--jobs.*from 1 to/, "rt-analyze", "top", "app.rtf", "--jobs", "0")
  end
end
