# frozen_string_literal: true

require "etc"
require "installing"

# The source as others get it, and installing parts of it. debian_test.rb builds the archive.
class SourceTest < InstallingTest
  ARCHIVE = "rtrace-#{VERSION}.tar.gz"

  def test_the_archive_has_the_tracked_files_and_the_same_bytes_each_time
    listed = run!("tar", "-tf", File.join(BUILD, ARCHIVE))
    assert_equal run!("git", "-C", ROOT, "ls-files").gsub(/^/, "rtrace-#{VERSION}/"), listed
    archives = %w[022 077].map do |umask|
      run!("umask #{umask} && git clone -q file://#{ROOT.shellescape} #{umask}")
      make("dist", folder: path(umask))
      File.binread(path("#{umask}/build/#{ARCHIVE}"))
    end
    assert_equal 1, archives.uniq.size
  end

  def test_a_clone_installs_into_a_prefix_and_is_no_longer_needed
    run!("git", "clone", "-q", "file://#{ROOT}", "clone")
    make("-j#{Etc.nprocessors}", "CFLAGS=-O0", "install", "PREFIX=#{path('my tools')}", folder: path("clone"))
    FileUtils.rm_rf(path("clone"))
    assert_main_job path("my tools/bin")
    search = { "PKG_CONFIG_PATH" => path("my tools/lib/pkgconfig") }
    flags = run!(search, "pkg-config", "--cflags", "--libs", "rtrace")
    run!("cc", "my tools/share/doc/rtrace/samples/hottest.c", "-o", "hottest", *flags.shellsplit)
    assert_match(/ ns  /, run!("./hottest", "job.rtf"))
  end

  def test_the_parts_install_alone_and_readable_by_all
    umask = File.umask(0o077)
    install("install-offline", DESTDIR: path("offline"))
    install("install-library", DESTDIR: path("library"), PREFIX: "/usr")
    assert_equal %w[rt-analyze rt-convert rt-view], files_in("offline/usr/local/bin")
    assert_equal %w[librtrace.a librtrace.so librtrace.so.0 pkgconfig/rtrace.pc], files_in("library/usr/lib")
    refute_includes File.read(path("library/usr/lib/pkgconfig/rtrace.pc")), "rpath"
    assert_equal "", run!("find", "offline", "library", "!", "-perm", "-o=r")
  ensure
    File.umask(umask)
  end

  def test_a_relative_prefix_is_refused
    refused = execute(UNSET, "make", "-s", "-C", ROOT, "uninstall", "PREFIX=here", "DESTDIR=#{@dir}/")
    assert_match(/isn't an absolute path/, refused.err)
    refute_equal 0, refused.status
  end
end
