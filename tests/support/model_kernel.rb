# frozen_string_literal: true

require "fileutils"
require "open3"

# A tiny vmlinux and a module, compiled as a kernel is, and a folder that says where they are "running".
class ModelKernel
  RELEASE = "9.9.0-model"
  SLIDE = 0x2a00_0000
  MODULE_SECTIONS = { ".text" => 0xffffffffc0340000, ".text.unlikely" => 0xffffffffc0120000 }.freeze

  SOURCES = {
    "include/linux/check.h" => <<~C,
      extern volatile int state;
      int deny(int mode);
      static inline __attribute__((always_inline)) int check_mode(int mode)
      {
          state = mode;
          return deny(mode) + state;
      }
      static inline __attribute__((always_inline)) int may_open(int mode)
      {
          state++;
          return check_mode(mode + 1) * 3;
      }
    C
    "init/main.c" => <<~C,
      volatile int state;
      int vfs_open(int mode);
      int deny(int mode) { return -mode; }
      void start_kernel(void) { state = vfs_open(state); }
    C
    "fs/open.c" => <<~C,
      #include <linux/check.h>
      static __attribute__((noinline)) int helper(int mode) { return state * mode; }
      int vfs_open(int mode)
      {
          int result = may_open(mode);
          return result + helper(result);
      }
      #include "../mm/included.c"
    C
    "mm/included.c" => "int included(void) { return state + 2; }\n",
    "fs/ext/inode.c" => <<~C,
      extern volatile int state;
      static __attribute__((noinline)) int helper(int mode) { return state - mode; }
      int ext_lookup(int mode) { return helper(mode) + 1; }
    C
    "fs/my-fs/super.c" => <<~C
      #include <linux/check.h>
      int my_mount(int mode)
      {
          return may_open(mode) + 1;
      }
      __attribute__((cold)) int my_complain(int mode)
      {
          return check_mode(mode) + 2;
      }
    C
  }.freeze

  attr_reader :folder

  def initialize(folder)
    @folder = folder
    SOURCES.each { |name, text| write("linux/#{name}", text) }
    FileUtils.mkdir_p(file("build"))
    compile("vmlinux", "-static", "-mcmodel=kernel", "-Wl,-Ttext=0xffffffff81000000,-e,start_kernel",
            *sources("init/main.c", "fs/open.c", "fs/ext/inode.c"))
    compile("my-fs.ko", "-r", *sources("fs/my-fs/super.c"))
  end

  def file(name)
    File.join(folder, name)
  end

  # Makes the folder that stands for /.
  def boot(root)
    lines = symbols.map do |address, name, inside|
      "#{format('%016x', address)} t #{name}#{"\t#{inside}" if inside}\n"
    end
    lines << "#{(symbols.reject(&:last).max.first + 64).to_s(16)} T _etext\n"
    write("proc/kallsyms", lines.join, root)
    write("proc/sys/kernel/osrelease", "#{RELEASE}\n", root)
    write("sys/kernel/notes", [4, 3, 6].pack("V3") + "Xen\0abc\0".b + note("vmlinux"), root)
    write("sys/module/my_fs/notes/.note.gnu.build-id", note("my-fs.ko"), root)
  end

  # [address, name, module or nil] for each function, as it is running.
  def symbols
    @symbols ||= functions("vmlinux").map { |at, _, _, name| [at + SLIDE, name, nil] } +
                 functions("my-fs.ko").map do |at, section, _, name|
                   [at + MODULE_SECTIONS[section], name, "[my_fs]"]
                 end
  end

  # [offset, section, size, name], by objdump.
  def functions(binary)
    run("objdump", "-t", binary).scan(/^(\h+) .*F (\S+)\s+(\h+) (\S+)$/).map do |at, section, size, name|
      [at.hex, section, size.hex, name]
    end
  end

  # For each address, by addr2line: [function, path in the tree, line], outermost first.
  def lines(binary, addresses, *options)
    output = run("addr2line", "-aif", "-e", binary, *options, *addresses.map { |address| address.to_s(16) })
    output.split(/^0x\h+\n/).drop(1).map do |text|
      text.scan(/^(\w+)\n(.*):(\d+)/).reverse.map do |name, path, line|
        [name, File.expand_path(path).delete_prefix(file("linux/")), line.to_i]
      end
    end
  end

  def run(*command)
    output, status = Open3.capture2e(*command, chdir: file("build"))
    status.success? ? output : raise("#{command.first} failed: #{output}")
  end

  private

  def write(name, bytes, base = folder)
    FileUtils.mkdir_p(File.dirname(File.join(base, name)))
    File.binwrite(File.join(base, name), bytes)
  end

  def sources(*names)
    names.map { |name| file("linux/#{name}") }
  end

  # addr2line mistakes the files of DWARF 5 in some releases.
  def compile(output, *arguments)
    run("gcc", "-O2", "-gdwarf-4", "-fno-pie", "-no-pie", "-nostdlib", "-Wl,--build-id",
        "-I", file("linux/include"), *arguments, "-o", output)
  end

  def note(binary)
    id = [run("readelf", "-n", binary)[/Build ID: (\h+)/, 1]].pack("H*")
    [4, id.size, 3].pack("V3") + "GNU\0".b + id
  end
end
