# frozen_string_literal: true

require "importing"
require "run_ids"
require "serving"

# Whichever allocation fails, a program gives its whole result or says that it ran out of memory.
# RT_THOROUGH=1 tries every one, alone and with all that follow it.
class FailedAllocationTest < ImportTest
  include RunIds
  include Serving

  THOROUGH = ENV.fetch("RT_THOROUGH", nil)
  EVER = 2**32
  OUT_OF_MEMORY = /out of memory|Cannot allocate memory/.freeze

  def golden(name)
    File.join(ROOT, "tests/golden/#{name}.rtf")
  end

  # Every kind of event, and damage. Nothing needs iconv, which can't always say that it lacked memory.
  def everything
    names = %w[1.4/events 1.4/traced 1.4/native 1.4/kernel 1.0/damaged-payload]
    save(names.map { |name| File.binread(golden(name)) }.join, "all.rtf")
  end

  def failing(first, last)
    { "LD_PRELOAD" => program("faults.so"), "ASAN_OPTIONS" => "verify_asan_link_order=0",
      "FAULT" => "numbered", "FAULT_FIRST" => first.to_s, "FAULT_LAST" => last.to_s }
  end

  def counting
    failing(0, 0).merge("FAULT_COUNT" => path("count"))
  end

  def chosen_failures
    count = Integer(File.read(path("count")))
    all = (1..count).flat_map { |number| [[number, number], [number, EVER]] }
    THOROUGH ? all : all.sample(6, random: Random.new(1))
  end

  # What it printed, and the files that it made.
  def attempt(env, name, *arguments)
    FileUtils.rm_rf(path("made"))
    Dir.mkdir(path("made"))
    result = execute(env, program(name), *arguments, binmode: true)
    [result, Dir.children(path("made")).to_h do |file|
               [file, without_run_ids(File.binread(path("made/#{file}")))]
             end]
  end

  def flaw(whole, whole_files, result, files)
    if result.status != 2
      return "exited with #{result.status}: #{result.err}" if result.status != whole.status
      return "gave another result" if [result.out, files] != [whole.out, whole_files]

      "said: #{result.err.lines - whole.err.lines}" if result.err != whole.err
    elsif files.any? then "left #{files.keys}"
    elsif !whole.out.start_with?(result.out) then "printed what it otherwise doesn't"
    elsif !result.err.match?(OUT_OF_MEMORY) then "said: #{result.err}"
    end
  end

  def flaws_of(*command)
    whole = attempt(counting, *command)
    refute_equal 2, whole.first.status, whole.first.err
    statuses = []
    flaws = chosen_failures.map do |first, last|
      outcome = attempt(failing(first, last), *command)
      statuses << outcome.first.status
      flaw(*whole, *outcome)&.then { |text| "#{command.join(' ')}, failing #{first} to #{last}: #{text}" }
    end
    assert_includes statuses, 2
    flaws.compact
  end

  def assert_survive(commands)
    flaws = commands.flat_map { |command| flaws_of(*command) }
    assert flaws.empty?, flaws.join("\n")
  end

  def test_rt_analyze
    file = everything
    commands = (COMMANDS - ["top"]).map { |command| [command, file] }
    # No --focus: the regcomp of glibc 2.36 frees a block twice when an allocation fails.
    commands << ["top", file, "--lines", "--profile", "wall"]
    commands << ["diff", golden("1.0/plain"), File.join(ROOT, "tests/golden/1.0/joined.rtf")]
    assert_survive(commands.product([[], ["--json"]]).map { |command, form| ["rt-analyze", *command, *form] })
  end

  def test_rt_convert
    file = everything
    forms = FORMATS + %w[html perfetto jsonl rtf] + ["rtf --redact --since 1ms", "rtf --max-size 5K"]
    commands = forms.map { |form| [file, "--to", *form.split] }
    commands += %w[flamegraph html].map do |to|
      [golden("1.0/plain"), "--base", golden("1.0/joined"), "--to", to]
    end
    assert_survive(commands.map { |command| ["rt-convert", *command, "-o", "made/out"] })
  end

  # What a page would ask. A server that is short of memory may refuse, or hang up.
  def answers_of(address)
    @address = URI(address.chomp)
    %w[overview profile?profile=wall profile?profile=calls&begin=5&end=9000&ids=0
       detail?begin=0&end=9000000&pixels=100&ids=0,1,2,3].map do |question|
      response = request(@address.path + question)
      assert_match OUT_OF_MEMORY, response.body unless response.code == "200"
      response.body if response.code == "200"
    rescue EOFError, SystemCallError
      nil
    end
  end

  def view_with(env)
    answers = IO.popen(env, [program("rt-view"), "all.rtf"], chdir: @dir, err: path("view.log")) do |view|
      view.gets&.then { |address| answers_of(address) }
    ensure
      Process.kill(:TERM, view.pid)
    end
    [answers, Process.last_status.exitstatus]
  end

  def test_rt_view
    everything
    whole, = view_with(counting)
    refute_includes whole, nil
    # Once its threads run, a number no longer means the same allocation each time.
    (THOROUGH ? chosen_failures : [[1, EVER], [40, EVER]]).each do |first, last|
      answers, status = view_with(failing(first, last))
      label = "failing #{first} to #{last}: #{view_log}"
      assert_includes answers ? [0, 2] : [2], status, label
      assert_match OUT_OF_MEMORY, view_log, label if status == 2
      answers&.zip(whole) { |answer, expected| assert_includes [nil, expected], answer, label }
    end
  end

  def test_imports
    files = every_format.merge(zipped: Zlib.gzip("#{FOLDED}junk\n"))
    assert_survive(files.map do |format, content|
      ["rt-convert", save(content, format.to_s), "--to", "folded", "-o", "-"]
    end)
  end
end
