# frozen_string_literal: true

require "recording"

# A running process's new children, when the usual way to hear of them fails.
class RecordBirthsTest < RecordingTest
  def test_a_child_that_is_born_while_no_descriptor_is_left_is_told_of_and_found_later
    input, feed = IO.pipe
    parent, _, output = start(*script("puts; gets; puts fork { gets }; Process.wait"), in: input)
    recorder = start_recorder("--flush", "50ms", "--pid", parent)
    wait_for_samples
    assert_equal 0, execute("prlimit", "--pid", recorder.to_s, "--nofile=3:").status
    feed.puts
    child = Integer(output.gets)
    wait_until("it is said") { recorder_log.include?("too many files are open, so some processes") }
    assert_equal 0, execute("prlimit", "--pid", recorder.to_s, "--nofile=512:").status
    wait_until("the child is found") { pids.include?(child) }
    feed.close
    assert_equal 0, finish(recorder)
  end

  # The samples of a deep stack fill most of the ring, those of shallower ones more, and births the rest.
  def test_births_that_a_full_ring_drops_are_counted
    need BACKEND == "bpf", "the bpf back end"
    input, feed = IO.pipe
    parent, _, output = start(*script(<<~RUBY), in: input)
      def descend(depth)
        depth > 0 ? descend(depth - 1) : burn(0.1)
      end
      puts
      gets
      [5000, 500, 50, 0].each { |depth| descend(depth) }
      system("sh", "-c", "for each in $(seq 1000); do (:); done")
      puts fork { gets }
      Process.wait
    RUBY
    recorder = start_recorder("-r", 2000, "--flush", "50ms", "--pid", parent)
    wait_for_samples
    Process.kill("STOP", recorder)
    wait_until("it has stopped") { File.read("/proc/#{recorder}/status").include?("(stopped)") }
    feed.puts
    child = Integer(output.gets)
    Process.kill("CONT", recorder)
    wait_until("the last child is found") { pids.include?(child) }
    feed.close
    assert_equal 0, finish(recorder)
    assert_includes 1..1003, info["notices"].join[/no room to tell of ([\d,]+) new/, 1].to_s.delete(",").to_i
  end

  private

  def pids
    info["processes"].map { |process| process["pid"] }
  end
end
