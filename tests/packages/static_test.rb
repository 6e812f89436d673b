# frozen_string_literal: true

require "installing"
require "net/http"

# The archive of `make static`, unpacked in roots that have next to nothing.
class StaticTest < InstallingTest
  BIN = "/rtrace-#{VERSION}-static/bin"
  ENTER = 'mount -t proc proc root/proc && mount --bind /dev/null root/dev/null && exec chroot root "$@"'

  def setup
    super
    FileUtils.mkdir_p(%w[proc dev sys tmp].map { |name| path("root/#{name}") })
    FileUtils.touch(path("root/dev/null"))
    run!("tar", "-xf", "#{BUILD}/rtrace-#{VERSION}-static.tar.gz", "-C", "root")
  end

  def in_root(*command, first: "true")
    need Process.uid.zero?, "root, for chroot"
    run!(UNSET, "unshare", "--mount", "--propagation=private",
         "sh", "-c", "#{first} && #{ENTER}", "sh", *command)
  end

  # A program of this machine's, with only the libraries that it needs.
  def bring(program)
    run!("cp", "--parents", "--dereference", program, *execute("ldd", program).out.scan(%r{/\S+}), "root")
  end

  def bring_ruby
    bring "/usr/bin/ruby"
    run!("install", "-D", "/bin/busybox", "root/bin/busybox")
    %w[sh cat grep head].each { |name| File.symlink("busybox", path("root/bin/#{name}")) }
    FileUtils.cp(MAIN_JOB, path("root"))
  end

  def test_an_empty_root_gives_what_the_ordinary_programs_give
    FileUtils.cp(File.join(ROOT, "samples/shop.rtf"), path("root"))
    PROGRAMS.each { |name| assert_equal "#{name} #{VERSION}\n", in_root("#{BIN}/#{name}", "--version") }
    assert_equal analyze("top", "root/shop.rtf"),
                 JSON.parse(in_root("#{BIN}/rt-analyze", "top", "shop.rtf", "--json"))
    in_root("#{BIN}/rt-convert", "shop.rtf", "--to", "speedscope")
    assert_equal tool!("rt-convert", "root/shop.speedscope.json", "--to", "folded", "-o", "-").out,
                 in_root("#{BIN}/rt-convert", "shop.speedscope.json", "--to", "folded", "-o", "-")
  end

  def test_the_main_job_beside_nothing_but_ruby
    bring_ruby
    assert_equal "the main job works\n", in_root("/main-job", BIN)
  end

  def test_bpf_and_the_stacks_of_system_calls
    need File.exist?("/sys/kernel/btf/vmlinux"), "a kernel with BTF"
    bring_ruby
    in_root("#{BIN}/rt-record", "-o", "app.rtf", "--backend", "bpf", "--native", "--syscalls", "umask", "--",
            "ruby", "--disable-gems", "-e", "sleep 2; 5.times { File.umask(0) }; sleep 2",
            first: "mount -t sysfs -o ro sysfs root/sys")
    assert_match(/^ +5 .* umask +block in <main>/, in_root("#{BIN}/rt-analyze", "syscalls", "app.rtf"))
  end

  def test_a_c_program_is_traced_where_the_only_library_is_musl
    File.write(path("app.c"), <<~C)
      #include <stdlib.h>
      void *volatile kept;
      void step(void) { kept = malloc(1000); }
      int main(void) { for (int count = 0; count < 7; count++) step(); }
    C
    hooks = "void __cyg_profile_func_enter(void) {}\nvoid __cyg_profile_func_exit(void) {}\n"
    FileUtils.mkdir(path("root/lib"))
    run!("musl-gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", "root/lib/libhooks.so", stdin_data: hooks)
    run!("musl-gcc", "-g", "-finstrument-functions", "app.c", "-Lroot/lib", "-lhooks", "-o", "root/app")
    FileUtils.cp("/lib/ld-musl-x86_64.so.1", path("root/lib"))
    in_root("#{BIN}/rt-record", "-o", "app.rtf", "--trace", "calls,malloc", "--", "/app")
    { "call-count" => 7, "leaked" => 7000 }.each do |profile, value|
      assert_match(/main;step #{value}$/,
                   in_root("#{BIN}/rt-convert", "app.rtf", "--profile", profile, "--to", "folded", "-o", "-"))
    end
  end

  # An account that isn't in /etc/passwd, and text that isn't UTF-8, are what would make glibc load modules.
  def test_they_load_no_library_of_the_system
    File.write(path("wide.folded"), "\uFEFFmain;step 3\n".encode("UTF-16LE"))
    FileUtils.chmod(0o777, @dir)
    traced = ["strace", "-qq", "-e", "trace=openat", "-A", "-o", "opened"]
    refused = execute(*traced, "root#{BIN}/rt-convert", "wide.folded", "--to", "flamegraph")
    assert_match(/can't read UTF-16LE; save it as UTF-8/, refused.err)
    need Process.uid.zero?, "root, to act as sudo"
    stranger = { "SUDO_UID" => "54321", "SUDO_GID" => "54321" }
    run!(stranger, *traced, "root#{BIN}/rt-record", "-o", "app.rtf", "--", "true")
    opened = File.read(path("opened"))
    assert_includes opened, "/etc/passwd"
    refute_match(/\.so\b/, opened)
  end

  def test_the_viewer_serves_its_page
    Open3.popen2e(path("root#{BIN}/rt-view"), File.join(ROOT, "samples/shop.rtf")) do |_, said, server|
      address = said.each_line.lazy.map { |line| line[%r{http://127\.0\.0\.1:\S+}] }.find(&:itself)
      page = Net::HTTP.get_response(URI(address))
      assert_equal "200", page.code
      assert_match(/<html/i, page.body)
    ensure
      Process.kill("TERM", server.pid)
      assert_equal 0, server.value.exitstatus
    end
  end
end
