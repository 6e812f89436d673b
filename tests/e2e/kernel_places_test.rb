# frozen_string_literal: true

require "helper"
require "model_kernel"

# Names, source lines and inlined functions of a kernel that the test compiles, against addr2line's.
class KernelPlacesTest < ToolTest
  RELEASE = ModelKernel::RELEASE

  def self.kernel
    @kernel ||= ModelKernel.new(File.realpath(Dir.mktmpdir("rtrace-kernel"))).tap do |made|
      Minitest.after_run { FileUtils.rm_rf(made.folder) }
    end
  end

  def kernel
    self.class.kernel
  end

  def setup
    super
    kernel.boot(path("root"))
  end

  def vmlinux
    kernel.file("build/vmlinux")
  end

  def install(binary, name)
    FileUtils.mkdir_p(File.dirname(path(name)))
    FileUtils.cp(kernel.file("build/#{binary}"), path(name))
    path(name)
  end

  def name_places(*words, given: vmlinux)
    tool("name_places", path("root"), given, "places.rtf", *words)
  end

  # The frames of the stack, which is the same in both epochs.
  def frames(kind, addresses, given: vmlinux)
    result = name_places(*addresses.map { |address| "#{kind}:#{address.to_s(16)}" }, given: given)
    assert_equal 0, result.status, result.err
    first, second = analyze("errors", "places.rtf")["stacks"].map { |stack| stack["frames"] }
    assert_equal first, second
    first
  end

  def lines(kind, addresses)
    frames(kind, addresses).map do |frame|
      [frame, *frame["inlined"]].map { |it| it.values_at("name", "file", "line") }
    end
  end

  def address_of(name)
    kernel.symbols.find { |symbol| symbol[1] == name }.first
  end

  def line_of(name, given: vmlinux)
    frames("function", [address_of(name)], given: given).first.values_at("file", "line")
  end

  def functions_in(glob)
    name_places("source:#{glob}").out.lines.map { |line| line.split[1] }.sort
  end

  def assert_refused(pattern, given)
    result = name_places("symbols", given: given)
    assert_equal [2, ""], [result.status, result.out]
    assert_match pattern, result.err
  end

  def test_every_byte_of_a_kernel_that_was_moved
    linked = kernel.functions("vmlinux").flat_map { |at, _, size| (at...(at + size)).to_a }
    expected = kernel.lines("vmlinux", linked)
    assert_includes expected.map { |place| place.map(&:first) }, %w[vfs_open may_open check_mode]
    assert_equal expected, lines("exact", linked.map { |address| address + ModelKernel::SLIDE })
    assert_equal expected, lines("return", linked.map { |address| address + ModelKernel::SLIDE + 1 })
  end

  def test_every_byte_of_a_module_whose_sections_are_apart
    install("my-fs.ko", "root/usr/lib/debug/lib/modules/#{RELEASE}/kernel/fs/my-fs/my-fs.ko")
    assert_equal ModelKernel::MODULE_SECTIONS.keys, kernel.functions("my-fs.ko").map { |it| it[1] }.sort
    kernel.functions("my-fs.ko").each do |at, section, size|
      offsets = (at...(at + size)).to_a
      running = offsets.map { |offset| offset + ModelKernel::MODULE_SECTIONS[section] }
      assert_equal kernel.lines("my-fs.ko", offsets, "-j", section), lines("exact", running)
    end
  end

  def test_modules_are_found_beside_an_unpacked_vmlinux_and_checked
    given = install("vmlinux", "unpacked/boot/vmlinux")
    assert_equal [nil, 0], line_of("my_mount", given: given)
    install("my-fs.ko", "unpacked/lib/modules/#{RELEASE}/kernel/my-fs.ko.debug")
    assert_equal ["fs/my-fs/super.c", 2], line_of("my_mount", given: given)
    FileUtils.cp(path("root/sys/kernel/notes"), path("root/sys/module/my_fs/notes/.note.gnu.build-id"))
    assert_equal [nil, 0], line_of("my_mount", given: given)
  end

  def test_without_dwarf_there_are_names_offsets_and_modules
    opening = address_of("vfs_open")
    named = frames("return", [opening + 5, address_of("my_mount") + 3, 4096, opening + 0x8000], given: "")
    unknown = ["[unknown]", 0, nil, nil]
    assert_equal([["vfs_open", 5, nil, nil], ["my_mount", 3, "[my_fs]", nil], unknown, unknown],
                 named.map { |it| it.values_at("name", "offset", "module", "file") })
    listed = kernel.symbols.sort.map { |at, name, inside| "#{at.to_s(16)} #{name} #{inside || '[kernel]'}" }
    assert_equal listed, name_places("symbols", given: "").out.lines(chomp: true)
    result = name_places("source:fs/*.c", given: "")
    assert_equal 2, result.status
    assert_match(/takes the kernel's DWARF.*linux-image-#{RELEASE}-dbg.*--vmlinux/, result.err)
  end

  def test_a_whole_function_is_at_its_definition
    frame, = frames("function", [address_of("vfs_open") + 9])
    assert_equal ["vfs_open", "fs/open.c", 3, 0, []],
                 frame.values_at("name", "file", "line", "offset", "inlined")
  end

  def test_functions_by_their_source_file
    install("my-fs.ko", "root/lib/modules/#{RELEASE}/extra/my-fs.ko")
    assert_equal %w[helper vfs_open], functions_in("fs/op?n.c")
    assert_equal %w[ext_lookup helper helper my_complain my_mount vfs_open], functions_in("fs/*.c")
    assert_equal %w[included], functions_in("mm/*")
    assert_empty functions_in("open.c") + functions_in("*.h")
  end

  def test_the_usual_places_are_searched_and_checked
    installed = install("vmlinux", "root/usr/lib/debug/boot/vmlinux-#{RELEASE}")
    assert_equal ["init/main.c", 3], line_of("deny", given: "")
    assert_empty name_places(given: "").err
    FileUtils.cp(path("root/sys/module/my_fs/notes/.note.gnu.build-id"), path("root/sys/kernel/notes"))
    assert_equal [nil, 0], line_of("deny", given: "")
    assert_match(/warning: #{installed} is from another build/, name_places(given: "").err)
    assert_refused(/is not the running kernel.*build id is \h{40}, and that of #{RELEASE} is \h{40}/, vmlinux)
  end

  def test_a_kernel_without_a_build_id_is_taken_on_trust
    File.binwrite(path("root/sys/kernel/notes"), [0xffffffff, 0xffffffff, 3].pack("V3"))
    assert_match(/warning: .*no build id.*can't be checked/, name_places.err)
    assert_equal ["init/main.c", 3], line_of("deny")
    assert_refused(/none of the running kernel's functions/, File.join(BUILD, "tests/with_filter"))
  end

  def test_files_that_are_of_no_use
    kernel.run("strip", "-g", "-o", path("stripped"), "vmlinux")
    File.binwrite(path("cut"), File.binread(vmlinux, 5000))
    File.mkfifo(path("pipe"))
    assert_refused(/can't open --vmlinux absent: No such file/, "absent")
    assert_refused(/has no DWARF/, "stripped")
    assert_refused(/--vmlinux cut /, "cut")
    %w[root/proc/kallsyms root pipe].each { |name| assert_refused(/not an ELF file.*the vmlinuz/, name) }
    File.write(path("root/proc/kallsyms"), "0000000000000000 T vfs_open\n")
    assert_refused(/hides the kernel's addresses.*kptr_restrict/, "")
  end

  def test_the_recorder_and_the_analyzer_print_the_same_branches
    at, = kernel.functions("vmlinux").find { |function| function.last == "vfs_open" }
    offset = kernel.lines("vmlinux", (at..(at + 32)).to_a).index { |place| place.size == 3 }
    from, to = [address_of("vfs_open") + offset, address_of("my_mount")].map { |address| address.to_s(16) }
    printed = name_places("exact:#{to}", "branch:#{from}:#{to}", "branch:#{to}:401000").out
    assert_equal printed, tool!("rt-analyze", "errors", "places.rtf").out[/.*(?=^Kernel stacks:)/m]
    inlined = %r{vfs_open\+0x#{offset.to_s(16)} \. check_mode +include/linux/check\.h:[56]}
    assert_match(/#{inlined} +-> my_mount \[my_fs\]\n/, printed)
    assert_match(/^    my_mount \[my_fs\] +-> \[unknown\]\n/, printed)
  end
end
