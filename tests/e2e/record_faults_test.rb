# frozen_string_literal: true

require "mishaps"

# Failed allocations, and targets that die at the worst moment, by way of tests/faults/faults.c. With
# RT_THOROUGH=1 the fault comes once at every place in the recorder that a mode reaches. The places that one
# mode has tried are left out of the next. FAULT_LOGS names a folder for their lists, to go on later.
class RecordFaultsTest < MishapTest
  LOGS = ENV.fetch("FAULT_LOGS") { Dir.mktmpdir("rtrace-faults") }
  Minitest.after_run { FileUtils.rm_rf(LOGS) } unless ENV.key?("FAULT_LOGS")
  INSPECTIONS = { snapshot: Mode.new(%w[--snapshot]), check: Mode.new(%w[--check]) }.freeze
  QUICK_PLACES = 4
  TRUE_OF_A_DEATH = /exited|includes garbage|didn't get to run Ruby code/.freeze
  OUT_OF_MEMORY = /out of memory|Cannot allocate memory/.freeze

  def setup
    super
    need !SANITIZED, "a build without AddressSanitizer, which has a malloc of its own"
  end

  test_each_mode(:a_failed_allocation_anywhere, quick: %i[launching],
                                                modes: MODES.merge(INSPECTIONS)) do |mode|
    sweep("allocation", mode) { |outcome| assert_survived_lack_of_memory(outcome, mode) }
  end

  test_each_mode(:no_memory_from_any_moment_on,
                 modes: MODES.slice(:launched_tracing, :last, :rotate)) do |mode|
    sweep("allocations", mode) { |outcome| assert_survived_lack_of_memory(outcome, mode) }
  end

  test_each_mode(:a_death_at_any_moment, quick: %i[ptrace], modes: MODES.merge(INSPECTIONS)) do |mode|
    sweep("death", mode) { |outcome| assert_told_of_death(outcome, mode) }
  end

  test_each_mode(:no_memory_in_the_middle, quick: %i[launched_tracing last]) do |mode|
    outcome = record_with_fault("allocations", mode, path("faults"), "-d", "5m", after: path("now")) do
      wait_until("it records") { mode.options.include?("--last") ? recorder_log.include?("USR1") : samples? }
      File.write(path("now"), "")
      wait_until("it has noticed") { recorder_log.match?(OUT_OF_MEMORY) }
    end
    assert_unharmed outcome
    assert_equal mode.launches ? 0 : 125, outcome.status
    assert_includes outcome.messages, "out of memory, so the recording ends here"
    refute assert_readable(captures.last), "it claims to be whole" unless mode == MODES[:rotate]
    assert_no_litter
  end

  def test_a_death_as_the_recording_begins_is_not_blamed_on_the_program
    outcome = record_with_fault("death", MODES[:tracing], path("faults"), after: path("app.rtf"))
    assert_equal 0, outcome.status
    assert_match(/\Aprocess \d+ exited before any of it/, outcome.messages.scan(/warning: (.*)/).join)
    refute_match(/native|no Ruby/, outcome.messages)
    assert_complete
  end

  private

  def samples?
    captures.any? && analyze("info", captures.first)["events"]["sample"].positive?
  end

  def record_with_fault(fault, mode, log, *options, after: nil, &block)
    environment = lambda do |pid|
      { "LD_PRELOAD" => program("faults.so"), "FAULT" => fault, "FAULT_LOG" => log, "FAULT_PID" => pid&.to_s,
        "FAULT_AFTER" => after }
    end
    redirections = mode.launches ? {} : { out: path("stdout") }
    options = INSPECTIONS.value?(mode) ? [] : ["-o", "app.rtf", *options]
    record_steady(mode, *options, environment: environment, **redirections, &block)
  end

  def sweep(fault, mode)
    failures = []
    (THOROUGH ? (1..) : (1..QUICK_PLACES)).each do |run|
      FileUtils.rm_f(Dir.glob(path("{*,.rt-record-*}")))
      outcome = record_with_fault(fault, mode, File.join(LOGS, fault), "-d", "220ms") do
        sleep 0.2 if mode.launches
      end
      place = outcome.messages[/^fault at (.*)/, 1]
      begin
        yield outcome if place
      rescue Minitest::Assertion => e
        failures << "#{functions_at(place)}: #{e.message}\n#{outcome.messages.gsub(/^/, '    ')}"
        warn failures.last if ENV["FAULT_LOGS"]
      end
      assert place, "there was no fault" if run == 1 && !THOROUGH
      # Or a mode whose options are refused would have no places, and pass.
      break assert_equal(0, outcome.status, outcome.messages) unless place
    end
    assert failures.empty?, failures.join("\n")
  end

  def functions_at(place)
    place.split.map do |frame|
      next frame unless frame.start_with?("+")

      execute("addr2line", "-fpse", program("rt-record"), (Integer(frame) - 1).to_s(16)).out.chomp
    end.join(" < ")
  end

  def assert_survived_lack_of_memory(outcome, mode)
    never_ran = mode.launches && outcome.status == 125 && outcome.target_output.empty?
    assert_unharmed outcome unless never_ran
    are_finished = captures.map { |capture| assert_readable(capture) }.all?
    assert_includes [0, 125], outcome.status
    is_whole = outcome.status.zero? && are_finished && (captures.any? || INSPECTIONS.value?(mode))
    assert_match OUT_OF_MEMORY, outcome.messages + File.read(path("stdout"), mode: "a+") unless is_whole
    assert_no_litter
  end

  def assert_told_of_death(outcome, mode)
    refute_match(/sampled natively/, File.read(path("stdout"), mode: "a+"))
    if outcome.status == 125
      assert_match(/exited|is exiting|no process \d+/,
                   outcome.messages + File.read(path("stdout"), mode: "a+"))
    else
      assert_includes [0, mode.launches ? 137 : 0], outcome.status
      refute_empty captures unless INSPECTIONS.value?(mode)
      # A command may die before it has shown what it is.
      assert_empty outcome.messages.scan(/warning: (.*)/).flatten.grep_v(TRUE_OF_A_DEATH) unless mode.launches
    end
    captures.each { |capture| assert assert_readable(capture), "#{capture} is unfinished" }
    assert_no_litter
  end
end
