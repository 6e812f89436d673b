# frozen_string_literal: true

require "installing"

# The packages and the source archive, on a Debian 12 that has only what each step installs.
class DebianTest < InstallingTest
  DEBIAN_ROOT = File.join(__dir__, "debian-root")
  PACKAGES = %w[rtrace librtrace0 librtrace-dev].map { |name| "#{BUILD}/#{name}_#{VERSION}_amd64.deb" }
  APT = "sudo DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends"
  SCRATCH = Dir.mktmpdir("rtrace-debian")
  # RT_DEBIAN_ROOT names one that `debian-root create` has made already. It is only copied.
  PRISTINE = ENV.fetch("RT_DEBIAN_ROOT", File.join(SCRATCH, "root"))
  Minitest.after_run { FileUtils.rm_rf(SCRATCH) }

  def new_root(*files)
    need Process.uid.zero?, "root, for debootstrap"
    run!(DEBIAN_ROOT, "create", PRISTINE) unless File.exist?(PRISTINE)
    run!("cp", "-a", PRISTINE, "root")
    FileUtils.cp([MAIN_JOB, *files], path("root/home/user"), preserve: true)
  end

  def as_user(script)
    run!(DEBIAN_ROOT, "enter", path("root"), "user", "set -e; #{script}")
  end

  def assert_in_use(prefix)
    assert_equal "the main job works\n", as_user("./main-job #{prefix}/bin")
    assert_equal "42\n", as_user(%(ruby -rrtrace -e 'p Rtrace.record("block.rtf") { 42 }'))
    assert_match(/ ns  /, as_user("cc #{prefix}/share/doc/rtrace/samples/hottest.c -o hottest " \
                                  "$(pkg-config --cflags --libs rtrace); ./hottest job.rtf"))
  end

  def leftovers
    as_user("sudo find /usr /etc -name '*rtrace*' -o -name 'rt-*' -o -name '_rt-*'").lines(chomp: true)
  end

  def test_lintian_has_no_complaint
    assert_equal "", run!("lintian", "--allow-root", "--fail-on", "error,warning", *PACKAGES)
  end

  def test_apt_installs_the_packages_with_all_that_they_need
    new_root(*PACKAGES)
    as_user("#{APT} update; #{APT} install ./rtrace_*.deb")
    PROGRAMS.each { |name| assert_equal "#{name} #{VERSION}\n", as_user("#{name} --version") }
    as_user("#{APT} install ./librtrace*.deb ruby gcc libc6-dev pkg-config; dpkg --verify rtrace librtrace0")
    assert_in_use "/usr"
    as_user("#{APT} purge rtrace librtrace0 librtrace-dev; sudo ldconfig")
    assert_empty leftovers
  end

  def test_the_archive_builds_without_git_and_the_offline_tools_without_clang_or_libbpf
    new_root("#{BUILD}/rtrace-#{VERSION}.tar.gz")
    source = "cd rtrace-#{VERSION}"
    as_user("#{APT} purge git; tar -xf rtrace-*.tar.gz; #{source}; scripts/packages install offline")
    assert_equal "", as_user("find /usr/bin /usr/include -name git -o -name 'clang*' -o -name 'libbpf*'")
    assert_match(/needs these Debian packages.*: clang libbpf-dev/, as_user("#{source}; ! make 2>&1"))
    as_user("#{source}; make -j$(nproc) offline library; sudo make install-offline")
    assert_includes as_user("cp rtrace-*/samples/shop.rtf .; rt-analyze top shop.rtf"), "Shop::Cart"
    assert_includes as_user("rt-convert shop.rtf --to flamegraph; cat shop.svg"), "Shop::Cart"

    as_user("#{source}; scripts/packages install build demo; make -j$(nproc); sudo make install; make clean")
    assert_in_use "/usr/local"
    as_user("#{source}; sudo make uninstall")
    assert_empty leftovers
  end
end
