# frozen_string_literal: true

require "helper"
require "capture_reader"
require_relative "guest"

# The base of the tests that need a kernel of their own. A test is a shell script, which runs in the guest,
# and a block, which then runs here among the files that the script left:
#
#   guest "a missing file", <<~SH do
#     rt-record -o app.rtf --syscalls openat -- ruby -e 'File.exist?("missing")'
#   SH
#     refute_empty folded("app.rtf")
#   end
#
# The scripts of all the chosen tests share one boot of each kernel, so each must undo what it changes there.
class KernelTest < ToolTest
  KERNELS = ENV.fetch("KERNELS", Guest::VERSIONS.join(" ")).split
  abort "KERNELS may be #{Guest::VERSIONS.join(' or ')}" if (KERNELS & Guest::VERSIONS).empty?
  THOROUGH = !ENV.fetch("RT_THOROUGH", "").empty?
  RESULTS = File.join(BUILD, "guest")
  SECOND = 1_000_000_000

  Wait = Struct.new(:caller, :duration, :wall_time)
  Entry = Struct.new(:test, :version, :step)
  ENTRIES = [] # rubocop:disable Style/MutableConstant
  GUESTS = {} # rubocop:disable Style/MutableConstant

  class << self
    # `thorough` is true, false, or the kernels on which the test is left to RT_THOROUGH=1. The other
    # options are those of Guest::Step.
    def guest(title, script, kernels: Guest::VERSIONS, thorough: false, **options, &block)
      @step = Guest::Step.new(name: "#{name.delete_suffix('Test')} #{title}".downcase.gsub(/\W+/, "_"),
                              script: script, **options)
      @versions = KERNELS & kernels
      @versions -= thorough == true ? kernels : thorough if thorough && !THOROUGH
      check(title, &block) if block
    end

    # One more test of what the script above left.
    def check(title, &block)
      step = @step
      @versions.each do |version|
        test = "test_#{title} on #{version}".gsub(/\W+/, "_")
        ENTRIES << Entry.new("#{name}##{test}", version, step)
        define_method(test) { examine(version, step, &block) }
      end
    end

    # Minitest's entry to each class.
    def run(reporter, options = {})
      boot(options[:filter]) if GUESTS.empty?
      super
    end

    private

    def boot(filter)
      pattern = filter.to_s[%r{\A/(.*)/\z}, 1] || filter.to_s
      chosen = ENTRIES.select { |entry| [entry.test, entry.test[/#(.*)/, 1]].grep(/#{pattern}/).any? }
      chosen.group_by(&:version).each do |version, entries|
        directory = "#{RESULTS}/#{version}"
        FileUtils.rm_rf(directory)
        GUESTS[version] = Guest.new(version, entries.map(&:step).uniq, directory, build: ToolTest::BUILD)
      end
      GUESTS.values.map { |guest| Thread.new { guest.run } }.each(&:join)
      GUESTS.each_value { |guest| puts summary(guest) }
    end

    def summary(guest)
      release = guest.console[/guest: \S+ Linux (\S+)/, 1] || guest.version
      seconds = guest.console.scan(/guest: \[(\d+)/).flatten.last
      "Linux #{release}: #{guest.steps.size} scripts in #{seconds} s, kept in #{RESULTS}/#{guest.version}"
    end
  end

  # "6.1" or "6.12".
  attr_reader :kernel

  # A file that the script left; "stdout" and "stderr" are its own.
  def read(name)
    File.read(path(name)).scrub
  end

  # What `attempt NAME COMMAND` gave.
  def attempt(name)
    Result.new(read("#{name}.out"), read("#{name}.err"), Integer(read("#{name}.status")))
  end

  def capture(name = "app.rtf")
    @captures ||= {}
    @captures[name] ||= CaptureReader.read(path(name)).tap { |capture| assert_empty capture.damage, name }
  end

  def tally(items)
    items.group_by(&:itself).transform_values(&:size)
  end

  # The sum of a profile's stacks whose folded form matches.
  def count_of(file, profile, pattern)
    folded(file, "--profile", profile).sum { |stack, count| stack.join(";").match?(pattern) ? count : 0 }
  end

  # The waits of programs/failures.rb. One lasts at least its timeout, and at most what the program measured.
  def waits(name)
    timeouts = { "Turnstile#wait_long" => 300_000_000, "Turnstile#wait_briefly" => 40_000_000 }
    found = read("#{name}.times").lines.map(&:split).map do |label, *times|
      before, after, wall_before, wall_after = times.map(&:to_i)
      Wait.new(label, timeouts.fetch(label)..(after - before), wall_before..wall_after)
    end
    found.tap { assert_equal timeouts.keys, found.map(&:caller) }
  end

  private

  def examine(version, step, &block)
    @kernel = version
    guest = GUESTS.fetch(version)
    assert guest.seconds(step), "The script didn't end. The console:\n#{guest.console}"
    FileUtils.cp_r("#{guest.directory_of(step)}/.", @dir)
    assert_equal 0, Integer(read("status")), "The script failed:\n#{read('stdout')}#{read('stderr')}"
    assert_empty guest.problems, "The console:\n#{guest.console}"
    instance_exec(&block)
  end
end
