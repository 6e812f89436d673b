# frozen_string_literal: true

require "ruby_copy"

# What differs between versions and builds of Ruby: JITs, schedulers and layouts.
class RecordRubiesTest < RecordingTest
  include RubyCopy

  TABLES = Dir.glob("#{ROOT}/record/ruby/layouts/*[0-9].layout")
              .to_h { |file| [Gem::Version.new(File.basename(file, ".layout")), file] }
  OWN_TABLE = TABLES[TABLES.keys.select { |version| version <= VERSION }.max]
  HAS_YJIT = Open3.capture2e(RUBY, "--yjit", "-v").first.include?("+YJIT")

  if HAS_YJIT
    def test_names_and_callers_under_yjit
      # Before its first frame, 3.1 fills all of YJIT's memory.
      record!("-r", 999, "--", RUBY, "--yjit", "--yjit-exec-mem-size=8", *ruby("siblings").drop(1))
      stacks = folded("app.rtf")
      %w[left right].permutation do |side, other|
        assert_operator seconds_in(stacks, "<main>", "Object##{side}"), :>, 0
        assert_equal 0, seconds_in(stacks, "Object##{side}", "Object##{other}_child")
      end
      assert_operator seconds_in(stacks, "[unknown]") + seconds_in(stacks, "[lost]"), :<,
                      0.05 * seconds_in(stacks)
      assert_equal "yjit", info["processes"][0]["jit"] if since?("3.3")
    end
  end

  if VERSION >= Gem::Version.new("3.0")
    def test_each_ractor_has_its_own_stack
      measured = record_program("schedulers", "ractors", options: %w[-r 499])
      assert_workers measured
      %w[light heavy].each do |name|
        assert_in_epsilon measured[name], seconds_in(folded("app.rtf"), "Object##{name}"), 0.1
      end
    end
  end

  if VERSION >= Gem::Version.new("3.3")
    def test_threads_that_share_kernel_threads
      output = record!("-r", 499, "--", "env", "RUBY_MN_THREADS=1", *ruby("schedulers")).out
      measured = JSON.parse(output)
      assert_includes measured["description"], "+MN"
      assert_workers measured
      assert_operator part(threads["light"], "gvl_wait_ns"), :>, 0.2
    end
  end

  def test_a_layout_given_by_hand
    pid = start_four_threads
    record!("--pid", pid, "-d", 0.5, "--layout", OWN_TABLE)
    assert_four_threads
  end

  # Neighbouring releases differ by a word here and there, which is the hardest kind of misfit to notice.
  def test_the_layout_of_a_neighbouring_release_invents_nothing
    pid = start_four_threads
    tables = TABLES.sort.map(&:last)
    place = tables.index(OWN_TABLE)
    (tables[[place - 1, 0].max..place + 1] - [OWN_TABLE]).each { |table| assert_harmless pid, table }
  end

  def test_a_layout_that_is_off_by_a_word_invents_nothing
    pid = start_four_threads
    %w[ractor_threads thread_status thread_name frame_ep].each do |field|
      assert_harmless pid, shifted(field)
    end
  end

  def test_a_file_that_is_no_layout_is_refused
    { "thread_vm many\n" => /line 1: 'many' is not a number/, "ruby 3.4.0\n" => /it lacks vm_main_thread/,
      File.read(OWN_TABLE).sub(/^frame_size \d+/, "frame_size 0") => /contradict/ }.each do |text, message|
      File.write(path("bad.layout"), text)
      result = record("-o", "app.rtf", "--layout", "bad.layout", "--", *script("puts 'ran'"))
      refute_equal 0, result.status
      assert_match message, result.err
      assert_empty result.out
    end
  end

  def test_an_unknown_version_is_refused_with_the_cure
    disguise(copy_ruby)
    pid = start_four_threads(copy: true)
    result = record("-o", "app.rtf", "--pid", pid, "-d", 0.5)
    refute_equal 0, result.status
    assert_match(/runs Ruby 1\.\d.*no layout for.*no debug information.*rt-layout.*--layout/, result.err)
    series = Dir.children(File.dirname(OWN_TABLE)).map { |name| name[/\A\d+\.\d+/] }.uniq.sort
    assert_includes result.err, "(it knows #{series.join(', ')})"
    record!("--pid", pid, "-d", 0.5, "--layout", OWN_TABLE)
    assert_four_threads
  end

  # Opening the pipe would never end.
  def test_no_pipe_is_opened_because_a_rubys_debug_information_names_it
    library = copy_ruby
    disguise(library)
    add_debug_information(library, compile_sharing(path("shared")))
    File.delete(path("shared"))
    File.mkfifo(path("shared"))
    pid, = start(*with_copy(script("puts; sleep")))
    result = execute("timeout", "-s", "KILL", "30", *recorder("-o", "app.rtf", "--pid", pid))
    assert_equal 125, result.status
    assert_match(/no layout for.*no debug information.*rt-layout/, result.err)
  end

  if VERSION < Gem::Version.new("3.3")
    def test_an_unknown_version_is_read_from_the_debug_information_of_the_mapped_file
      library = copy_ruby
      disguise(library)
      add_debug_information(library)
      pid = start_four_threads(copy: true)
      # Only root may open a mapped file that has been replaced.
      if ROOT_USER
        File.delete(library)
        FileUtils.cp(LIBRARY, library)
      end
      record!("--pid", pid, "-d", 0.5)
      assert_four_threads
    end

    def test_rt_layout_writes_a_table_that_works
      File.write(path("own.layout"), tool!("rt-layout", compile_headers).out)
      pid = start_four_threads
      record!("--pid", pid, "-d", 0.5, "--layout", "own.layout")
      assert_four_threads
    end
  end

  private

  # The main thread needs one more turn at the GVL to reach its resting place.
  def start_four_threads(copy: false)
    command = ruby("states", "four")
    start(*(copy ? with_copy(command) : command)).first.tap { sleep 0.3 }
  end

  def assert_workers(measured)
    stacks = folded("app.rtf")
    assert_in_epsilon measured["total"], seconds_in(stacks), 0.1
    assert_operator seconds_in(stacks, "Object#heavy"), :>, seconds_in(stacks, "Object#light")
    %w[light heavy].permutation do |name, other|
      own = folded("app.rtf", "--thread", name)
      assert_operator seconds_in(own, "Object##{name}", "Object#count_to"), :>, 0.9 * seconds_in(own)
      assert_equal 0, seconds_in(own, "Object##{other}")
    end
    napping = folded("app.rtf", "--profile", "wall", "--thread", "nap")
    assert_operator seconds_in(napping, "Object#nap", "Kernel#sleep"), :>, 0.5
  end

  def shifted(field)
    step = field == "thread_status" ? 64 : 8
    text = File.read(OWN_TABLE).sub(/^#{field} \K\d+/) { |value| Integer(value) + step }
    path("#{field}.layout").tap { |file| File.write(file, text) }
  end

  # The layout is refused, or all is right but for a feature that is said to be lost.
  def assert_harmless(pid, table)
    result = record("-o", "app.rtf", "--pid", pid, "-d", 0.5, "--layout", table)
    if result.status != 0
      assert_match(/--layout doesn't fit.*the check of .* failed.*rt-layout/, result.err, table)
    elsif result.err.include?("only partly understood")
      seen = analyze("threads", "app.rtf")["threads"]
      assert_equal 4, seen.size, table
      assert_equal 3, seen.count { |thread| part(thread, "blocked_ns") > 0.9 }, table
    else
      assert_four_threads
    end
  end
end
