# frozen_string_literal: true

require "recording"

# The frames that are recorded are the ones that the program had.
class RecordStacksTest < RecordingTest
  # What Ruby 3.4 calls the frames of tests/programs/parked.rb, between the thread's own two and Object#park.
  NAMES = {
    "blocks" => ["Shop::Cart.load", "Shop::Cart#total", "Array#each", "block in Shop::Cart#total",
                 "Shop::Taxed#tax", "block (2 levels) in Shop::Cart#total", "Shop::Taxed.rate"],
    "handlers" => ["Shop::Audited#checkout", "Shop::Cart#checkout"],
    "match" => ["Shop::Cart#match", "Array#map", "block in Shop::Cart#match"],
    "closure" => ["block in Shop::Cart#later", "Array#each", "block (2 levels) in Shop::Cart#later"],
    "alias" => ["Shop::Cart#original"],
    "super" => ["Shop::Basket#original", "Shop::Cart#original"],
    "define_method" => ["block in <class:Cart>"],
    "eval" => ["Shop::Cart#evaluate", "Kernel#eval", "Shop::Cart#evaluate"],
    "operator" => ["Array#index", "Shop::Cart#=="],
    "missing" => ["Shop::Cart#method_missing"],
    "singleton" => ["only"],
    "anonymous" => ["hidden"],
    "class_body" => ["Binding#eval", "<main>", "<class:Late>"],
    "builtin" => ["Kernel#then", "block (2 levels) in <main>", "Hash#each_pair",
                  "block (3 levels) in <main>"],
    "long" => ["Object#long"]
  }.transform_values { |names| ["block (2 levels) in <main>", "block in <main>", *names, "Object#park"] }
          .merge("first" => ["<main>", "Object#park"],
                 "fiber" => ["Enumerator#each", "Enumerator::Generator#each", "block (2 levels) in <main>",
                             "Object#park"]).freeze

  # Who calls whom in tests/programs/siblings.rb.
  CALLEES = { "Object#left" => %w[Object#left_child], "Object#left_child" => %w[Integer#to_s String#size],
              "Object#right" => %w[Object#right_child], "Object#right_child" => %w[Array#first] }.freeze

  def test_a_sleeping_stack_is_its_own_backtrace
    compare_with_backtraces("sleep", "wall", "0.3")
  end

  def test_a_running_stack_is_its_own_backtrace
    compare_with_backtraces("spin", "cpu", nil)
  end

  def test_four_thousand_frames_and_a_long_name_are_whole
    record_program("deep", 4500)
    expected = ["<main>", *["Object#descend"] * 4500, "Object#leaf_#{'x' * 295}"]
    %w[Object#burn Kernel#sleep].each do |leaf|
      stacks = folded("app.rtf", "--profile", "wall").keys.select { |stack| stack.include?(leaf) }
      refute_empty stacks
      stacks.each { |stack| assert_equal expected + [leaf], stack.take(expected.size + 1) }
    end
  end

  def test_a_cut_stack_keeps_its_root_and_leaf_and_is_marked
    record_program("deep", 10_000)
    %w[Object#burn Kernel#sleep].each do |leaf|
      stacks = folded("app.rtf", "--profile", "wall").keys.select { |stack| stack.include?(leaf) }
      refute_empty stacks
      stacks.each do |stack|
        assert_operator stack.size, :>, 8000
        assert_equal ["<main>", "Object#descend", "[truncated]", "Object#descend",
                      "Object#leaf_#{'x' * 295}", leaf],
                     stack.chunk(&:itself).map(&:first).take(6)
      end
    end
  end

  def test_no_callee_appears_under_its_sibling
    record_program("siblings", options: %w[-r 5000])
    stacks = folded("app.rtf").select { |stack, _| stack[0] == "<main>" }
    %w[left right].each do |side|
      assert_operator seconds_in(stacks, "Object##{side}", "Object##{side}_child"), :>, 0
    end
    # A frame that a collection kept from being read is under no wrong parent, but must be rare and counted.
    assert_operator seconds_in(stacks, "[unknown]"), :<, 0.01 * seconds_in(stacks)
    assert_includes info["lost"], "code_gone" if seconds_in(stacks, "[unknown]").positive?
    known = stacks.reject { |stack, _| stack.include?("[unknown]") }
    assert_empty(known.keys.reject { |stack| possible?((stack - ["[gc]"])[0..-2]) })
    wrong = known.reject { |stack, _| possible?(stack - ["[gc]"]) }
    # Ruby 2 shows a new frame before filling it in, so for an instant the leaf is the slot's last occupant.
    assert_operator seconds_in(wrong), :<=, since?("3.0") ? 0 : 0.03 * seconds_in(stacks), wrong.inspect
  end

  def test_freed_and_moved_code_gets_no_stale_name
    record_program("churn", 3, options: %w[-r 999])
    samples = CaptureReader.read(path("app.rtf")).events(:sample).select { |sample| sample[:count].positive? }
    working = samples.select { |sample| sample.stack.any? { |frame| frame.name.start_with?("Object#work_") } }
    unknown = samples.count { |sample| sample.stack.any? { |frame| frame.name == "[unknown]" } }
    numbers = working.map { |sample| checked_number(sample.stack) }.compact

    assert_operator numbers.size, :>, 50
    assert_equal numbers.sort, numbers, "a method was seen after a later one had replaced it"
    assert_equal unknown, info["lost"].fetch("code_gone", 0)
  end

  def test_odd_names_arrive_as_they_are
    record_program("names")
    capture = CaptureReader.read(path("app.rtf"))
    frames = capture.events(:sample).flat_map(&:stack)
    assert_includes frames.map { |frame| frame.name.b }, "Object#a\0\e[1m<&\";\n".b
    assert_includes frames.map { |frame| frame.file.b }, "dir\e[2J/<a>;b\n.rb".b
    assert_includes capture.threads.map { |thread| thread.name.b }, "t\e]0;title\a<&\";\n".b

    top = analyze("top", "app.rtf", "--profile", "wall", "-n", 0)["functions"]
    assert_empty ["Object#計算", "Object#café", "Object#größe"] - top.map { |function| function["name"] }
    %w[top threads info].each do |command|
      refute_match(/[\e\a\0]/, tool!("rt-analyze", command, "app.rtf").out)
    end
  end

  def test_each_fiber_has_its_own_stack_through_raise_and_throw
    elapsed = record_program("fibers", options: %w[-r 999])["elapsed"]
    stacks = folded("app.rtf")
    %w[odd even].each do |name|
      own = stacks.keys.select { |stack| stack.include?("Object#produce_#{name}") }
      assert_equal [["Enumerator#each", "Enumerator::Generator#each", "block in <main>",
                     "Object#produce_#{name}"]],
                   own.map { |stack| stack.take(4) }.uniq
      assert_empty(own.select { |stack| stack.grep(/\AObject#(produce|unwind)/).size > 1 })
    end
    assert_in_delta 1, seconds_in(stacks, "Object#produce_odd") / seconds_in(stacks, "Object#produce_even"),
                    0.4
    analyze("top", "app.rtf", "-n", 0, "--focus", "produce|unwind")["functions"].each do |function|
      assert_includes 0..function["total"], function["self"]
      assert_operator function["total"], :<=, elapsed * SECOND * 1.02
    end
  end

  private

  def possible?(stack)
    stack.each_cons(2).all? do |caller, callee|
      next CALLEES[caller].include?(callee) if CALLEES.key?(caller)

      caller != "<main>" || !CALLEES.values.flatten.include?(callee)
    end
  end

  def compare_with_backtraces(mode, profile, duration)
    pid, line, = start(*ruby("parked", mode))
    backtraces = JSON.parse(line)
    assert_equal NAMES.keys.sort, backtraces.keys.sort
    sleep 0.2
    record!("--pid", pid, "-d", duration || (backtraces.size * 0.25))

    backtraces.each do |thread, backtrace|
      expected = without_handlers(backtrace)
      names = NAMES.fetch(thread)
      assert_equal expected.map { |label, *| bare(label) }, names.map { |name| bare(name) }, thread
      assert_equal expected.map(&:first), names, thread if since?("3.4")

      frames = names.zip(expected).map { |name, (_, file, line_number)| located(name, file, line_number) }
      frames << frames.last.sub("Object#park", "Kernel#sleep") if mode == "sleep"
      stacks = folded("app.rtf", "--profile", profile, "--thread", thread, "--lines").keys
      assert_equal [frames], stacks - [["[unknown]"]], thread
    end
    assert_empty info["lost"]
  end

  # Ruby reports a C method at its caller's line. With no caller, it makes one up.
  def located(name, file, line)
    file.nil? || line.zero? ? name : "#{name} (#{file}:#{line})"
  end

  # Before 3.4 a rescue or ensure clause is a frame of its own, on top of the one that it belongs to.
  def without_handlers(backtrace)
    backtrace.each_with_object([]) do |(label, *place), frames|
      frames.pop if label.match?(/\A(rescue|ensure) in /)
      frames << [label.sub(/\A((rescue|ensure) in )+/, ""), *place]
    end
  end

  def bare(label)
    label.sub(/[A-Z][\w:]*[#.]/, "")
  end

  # The number of the made method on this stack, once all that is named agrees on it.
  def checked_number(stack)
    made = stack.select { |frame| frame.name.match?(/made_\d/) }
    numbers = made.flat_map { |frame| "#{frame.name} #{frame.file}".scan(/\d{6}/) }.uniq.map(&:to_i)
    assert_operator numbers.size, :<=, 1, stack.inspect
    numbers.each { |number| assert_includes stack.map(&:name), "Object#work_#{number % 7}" }
    numbers.first
  end
end
