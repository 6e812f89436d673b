# frozen_string_literal: true

require "native_tracing"

# Where the BPF sampler meets the edges of what the kernel and libbpf do.
class RecordBpfTest < NativeTracingTest
  def setup
    super
    need BACKEND == "bpf", "the bpf back end"
  end

  def test_a_thread_that_has_given_up_its_id_is_no_new_thread
    record!("-r", 5000, "--", build(File.join(ROOT, "tests/programs/native_sampling/swarm.c")))
    tids = analyze("threads", "app.rtf")["threads"].map { |thread| thread["tid"] }
    refute_empty tids
    refute_includes tids, 0
  end

  # strace delays each of the recorder's reads, so that the ring never runs empty.
  def test_the_recording_ends_though_samples_come_faster_than_they_are_named
    pid, = start(*script(<<~RUBY))
      def descend(depth)
        return descend(depth - 1) if depth > 0

        puts "ready"
        $stdout.flush
        nil while true
      end
      descend(1000)
    RUBY
    slowly = %w[strace -o /dev/null -e trace=process_vm_readv -e inject=process_vm_readv:delay_enter=2ms]
    # The leak sanitizer can't work under a tracer.
    strace = background({ "ASAN_OPTIONS" => "detect_leaks=0" }, *slowly,
                        *recorder("-q", "-o", "app.rtf", "-r", 5000, "-d", "200ms", "--pid", pid))
    assert_equal 0, finish(strace)
    assert_complete
    # No more can be named in 200 ms than 100, and after that a few rings of 15. Each may bring a wait too.
    assert_operator info["events"]["sample"], :<, 400
  end
end
