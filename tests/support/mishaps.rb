# frozen_string_literal: true

require "recording"

# The base of the tests in which something goes wrong under a recording. Whatever it is, the target must be
# unharmed, the recorder must say what happened, and every file that it leaves must be readable and true.
class MishapTest < RecordingTest
  THOROUGH = ENV["RT_THOROUGH"] == "1"

  # A kind of recording. Unless it launches its target, it attaches.
  Mode = Struct.new(:options, :launches, :needs_root)
  MODES = {
    sampling: Mode.new([]),
    ptrace: Mode.new(%w[--backend ptrace]),
    launching: Mode.new([], true),
    native: Mode.new(%w[--native]),
    native_ptrace: Mode.new(%w[--native --backend ptrace]),
    tracing: Mode.new(%w[--trace calls,gc,raise,alloc,retained]),
    launched_tracing: Mode.new(%w[--trace calls,gc,raise,alloc,retained], true),
    malloc: Mode.new(%w[--trace malloc --malloc-every 64K], true),
    syscalls: Mode.new(%w[--syscalls all], false, true),
    launched_syscalls: Mode.new(%w[--syscalls all], true, true),
    last: Mode.new(%w[--last 10s]),
    rotate: Mode.new(%w[--rotate 100ms --keep 50]),
    repeat: Mode.new(%w[--repeat 2])
  }.freeze

  # All that tests/programs/steady.rb defines.
  TRUE_NAME = /\A(block (\(\d levels\) )?in )?(<main>|Object#(work|nap|answer|serve))\z/.freeze

  # How the recorder ended, what it said, and what the target printed.
  Outcome = Struct.new(:status, :messages, :target_output)

  # Defines a test for each mode. All but the `quick` ones are for RT_THOROUGH=1.
  def self.test_each_mode(title, quick: [], modes: MODES, &body)
    (THOROUGH ? modes : modes.slice(*quick)).each do |name, mode|
      define_method("test_#{title}_in_mode_#{name}") do
        need ROOT_USER || !mode.needs_root, "root, for --syscalls"
        instance_exec(mode, &body)
      end
    end
  end

  private

  # Records steady.rb, and yields the recorder's pid while it does. Then asks the target for one more answer,
  # and lets it finish. `environment` is given the target's pid, if there is one yet.
  def record_steady(mode, *options, environment: ->(_pid) { {} }, **redirections)
    input, questions = IO.pipe
    FileUtils.rm_f(path("recorder.log"))
    command = recorder("--flush", "50ms", "--epoch", "100ms", *mode.options, *options)
    redirections = { err: path("recorder.log"), **redirections }
    if mode.launches
      recorder, first_line, output = start(environment[nil], *command, "--", *ruby("steady", "mixed"),
                                           in: input, **redirections)
    else
      target, first_line, output = start(*ruby("steady", "mixed"), in: input)
      recorder = background(environment[target], *command, "--pid", target.to_s, **redirections)
    end
    yield recorder if block_given?
    status = finish(recorder) if target
    questions.puts
    questions.close
    target_output = "#{first_line}#{Timeout.timeout(60) { output.read }}"
    target ? finish(target) : status = finish(recorder)
    Outcome.new(status, recorder_log, target_output)
  ensure
    [input, questions, output].compact.each(&:close)
  end

  def assert_unharmed(outcome)
    assert_equal "ready\nanswered\ncorrect\n", outcome.target_output
  end

  def captures
    Dir.glob(path("app*.rtf")).sort
  end

  # A capture may lack its end, and must then say so. It may not be damaged.
  def assert_readable(capture)
    result = tool("rt-analyze", "verify", capture)
    unless result.status.zero?
      assert_equal 1, result.status, result.err
      assert_match(/no end record/, result.out + result.err)
      refute_match(/damage|checksum|cut short/, result.out + result.err)
    end
    assert_true_names(capture)
    result.status.zero?
  end

  def assert_true_names(capture)
    result = tool("rt-analyze", "top", capture, "--profile", "wall", "-n", 0, "--json")
    unless result.status.zero?
      return assert_equal(0, analyze("info", capture)["events"]["sample"],
                          result.err)
    end

    own = JSON.parse(result.out)["functions"].select { |function| function["file"] == fixture("steady") }
    assert_empty own.map { |function| function["name"] }.grep_v(TRUE_NAME)
  end

  def assert_no_litter(folder = @dir)
    assert_empty Dir.glob("#{folder}/.rt-record-*")
  end
end
