# frozen_string_literal: true

require "native_stacks"

# The names of native frames, against binutils and against what the sources say.
class NativeSymbolsTest < NativeStacksTest
  WITHOUT_MAP_FILES = %w[setpriv --bounding-set -sys_admin,-checkpoint_restore].freeze

  def names_in(file, **options)
    marks(scenes, "load", file, **options).first["names"].drop(1).take_while { |name| name != "load" }
  end

  def split_debug_file(file, debug, *options)
    FileUtils.mkdir_p(File.dirname(path(debug)))
    run!("objcopy", "--only-keep-debug", *options, file, debug)
    run!("objcopy", "--strip-all", "--add-gnu-debuglink=#{debug}", file)
  end

  def build_id(file)
    run!("readelf", "-n", file)[/Build ID: (\h+)/, 1]
  end

  # For each address, a [name, file, line] for each function that is inlined there, and for the outer one.
  def addr2line(file, addresses)
    text = run!("addr2line", "-afie", file, *addresses.map { |address| address.to_s(16) })
    run!("c++filt", stdin_data: text).split(/^0x\h+\n/).drop(1).map do |lines|
      lines.lines(chomp: true).each_slice(2).map do |name, place|
        [name.sub(/ \[clone .*/, ""), place[/[^:]*/], place[/:(\d+)/, 1].to_i]
      end
    end
  end

  def test_names_lines_and_inlining_match_binutils
    [%w[g++ -gdwarf-4], %w[g++ -g -gz], %w[clang++ -gdwarf-4]].each do |compiler, *flags|
      binary = build("unwind_names.cc", *flags, compiler: compiler)
      all = stacks("marks", 120, binary).uniq { |stack| stack["addresses"].first }
      expected = addr2line(binary, all.map { |stack| stack["libdw"].first.last })
      all.zip(expected) do |stack, frames|
        found = stack["frames"].map { |frame| frame.values_at("name", "file", "line") }
        assert_equal frames, found.first(frames.size)
      end
      names = all.flat_map { |stack| stack["names"] }
      assert_empty ["shop::add(int)", "shop::add(double)", "shop::count(long)"] - names
    end
  end

  def test_an_unknown_function_keeps_its_module_build_id_and_offset
    file = library("libplain.so.1")
    start = run!("nm", file)[/^(\h+) t inner$/, 1].hex
    run!("strip", file)
    frame = marks(scenes, "load", file).first["frames"][1]
    assert_equal ["libplain.so.1+0x#{start.to_s(16)}", file, file, build_id(file), start],
                 frame.values_at("name", "file", "module", "build_id", "offset")
  end

  def test_debug_files_by_build_id
    frames = stacks("rests", 34, scenes, "rest").first["frames"]
    assert_equal "pause", frames.first["name"]
    hidden = frames.find { |frame| frame["name"] == "__libc_start_call_main" }
    assert_match(/libc_start_call_main\.h\z/, hidden["file"])
    assert_operator hidden["line"], :>, 0
    assert_equal build_id(hidden["module"]), hidden["build_id"]
  end

  def test_debug_files_by_link
    [[], ["-Wl,--build-id=none"]].each do |flags|
      split_debug_file(library("a.so", "-g", *flags), ".debug/a.debug", "--compress-debug-sections")
      assert_equal %w[inlined inner enter], names_in(path("a.so"))

      split_debug_file(library("b.so", "-g", "-DINNER=other", *flags), ".debug/a.debug")
      assert_match(/\Aa\.so\+0x\h+ enter\z/, names_in(path("a.so")).join(" "))
    end
  end

  def test_what_dwz_has_moved
    binary = build("unwind_names.cc", "-g", "-Wl,-z,noseparate-code", compiler: "g++")
    %w[one two].each { |name| FileUtils.cp(binary, path(name)) }
    run!("dwz", "-m", "shared.debug", "one", "two")
    whole, moved = [binary, "./one"].map do |file|
      stacks("marks", 60, file).map { |stack| stack["frames"].first.values_at("name", "line") }
    end
    assert_includes moved.map(&:first), "shop::count(long)"
    assert_equal whole, moved
  end

  def test_a_debug_file_that_is_a_pipe_is_not_opened
    split_debug_file(library("a.so", "-g"), "a.debug")
    File.unlink(path("a.debug"))
    File.mkfifo(path("a.debug"))
    assert_match(/\Aa\.so\+0x/, names_in(path("a.so")).first)
  end

  def test_files_are_found_in_the_root_of_the_target
    need Process.uid.zero? && execute("unshare", "--mount", "true").status.zero?, "a mount namespace"
    file = library("a.so", "-g")
    id = build_id(file)
    split_debug_file(file, "debug/.build-id/#{id[0, 2]}/#{id[2..]}.debug")
    script = "mount -n --bind debug /usr/lib/debug && exec #{scenes} load #{file}"
    stack, = marks("unshare", "--mount", "sh", "-c", script)
    assert_complete %w[leaf inlined inner enter load main __libc_start_call_main], stack
  end

  def test_a_library_at_the_address_of_an_unloaded_one
    [[], ["-Wl,--build-id=none"]].each do |flags|
      files = %w[apple melon].map do |name|
        library("#{name}.so", "-DINNER=#{name}", "-Wl,-soname,#{name}", *flags)
      end
      all = marks(scenes, "load", *files, *files)
      assert_equal 1, all.uniq { |stack| stack["addresses"] }.size
      assert_equal(%w[apple melon apple melon], all.map { |stack| stack["names"][1] })
    end
  end

  def test_a_deleted_library
    assert_equal %w[inner enter], names_in(library("doomed.so")) if Process.uid.zero?
    # Without the right to reopen it, its code is read from memory.
    stack, = marks(scenes, "load", library("doomed.so"), through: Process.uid.zero? ? WITHOUT_MAP_FILES : [])
    assert_match(/\Aleaf doomed\.so\+0x\h+ \S+ load main .* _start\z/, stack["names"].join(" "))
  end

  def test_suffixes_are_folded
    %w[work.cold work.isra.0 work.part.1.constprop.2 work@@V2 _ZN4work17h0123456789abcdefE].each do |symbol|
      run!("objcopy", "--redefine-sym", "inner=#{symbol}", library("a.so"))
      assert_equal %w[work enter], names_in(path("a.so"))
    end
  end

  def test_a_split_function_is_one_frame_and_recursion_stays
    [%w[-g], %w[-g -O3], []].each do |flags|
      names = marks(build("unwind_parts.c", "-g0", *flags)).map { |stack| stack["names"] }
      assert_equal [1, 2, 3, 1], names.map { |stack| stack.count("split") }.first(4), names.inspect
    end
    assert_match(/split\.part/, run!("nm", build("unwind_parts.c", "-g")))
  end

  def test_unwind_tables_in_the_order_of_gold
    stack, = marks(scenes, "load", library("gold.so", "-fuse-ld=gold"))
    assert_complete %w[leaf inner enter load main], stack
    assert agrees?(stack)
  end

  # Each parameter is a pair of the one before.
  def doubling_name(levels)
    pairs = (0...levels).map { |level| "S_IS#{level.to_s(36).upcase}_S#{level.to_s(36).upcase}_E" }
    "_Z1f1PIiiE#{pairs.join}"
  end

  def test_a_name_that_would_explode_stays_mangled
    { 5 => run!("c++filt", doubling_name(5)).chomp, 60 => doubling_name(60) }.each do |levels, expected|
      run!("objcopy", "--redefine-sym", "inner=#{doubling_name(levels)}", library("a.so"))
      assert_equal expected, names_in(path("a.so")).first
    end
  end

  def test_a_rule_that_asks_for_gigabytes_does_not_get_them
    stack, = stacks("gone", 0, scenes, "load", library("a.so", "-DGREEDY"),
                    environment: { "ASAN_OPTIONS" => "allocator_may_return_null=1:log_path=asan" })
    assert_equal %w[leaf inner], stack["names"].first(2)
    assert_operator stack["peak_kilobytes"], :<, 1_000_000
  end

  def name_with_failing_allocation(number)
    execute({ "LD_PRELOAD" => program("faults.so"), "FAULT" => "numbered", "FAULT_COUNT" => path("count"),
              "ASAN_OPTIONS" => "verify_asan_link_order=0:detect_leaks=0",
              "FAULT_FIRST" => number.to_s, "FAULT_LAST" => number.to_s },
            program("native_stacks"), "files", "4096", "./a.so")
  end

  # The tool's own failures are one line of perror.
  def test_libdw_ends_nothing_when_an_allocation_fails
    library("a.so", "-g", "-Wl,-z,noseparate-code")
    assert_equal 0, name_with_failing_allocation(0).status
    (1..Integer(File.read(path("count")))).step(SANITIZED ? 11 : 1) do |number|
      result = name_with_failing_allocation(number)
      assert_includes [0, 1], result.status, "allocation #{number}"
      refute_match(/libdw/, result.err, "allocation #{number}")
    end
  end

  def test_damaged_files
    whole = File.binread(build("unwind_names.cc", "-g", "-Wl,-z,noseparate-code", compiler: "g++"))
    random = Random.new(Integer(ENV.fetch("RT_SEED", 1)))
    files = Array.new(150) do |index|
      bytes = whole.dup
      (1 << random.rand(8)).times do
        bytes.setbyte(random.rand(bytes.size), [0, 255, random.rand(256)].sample(random: random))
      end
      File.binwrite(path("damaged#{index}"), index % 10 == 9 ? bytes[0, random.rand(1..bytes.size)] : bytes)
      "damaged#{index}"
    end
    File.binwrite(path("shrinking"), whole)
    all = stacks("files", 29, *files, "shrinking")
    assert_operator all.count { |stack| stack["names"].first.start_with?("damaged") }, :>, 75
  end
end
