# frozen_string_literal: true

require "helper"

# What --kernel does without attaching anything. tests/kernel has the rest.
class RecordFunctionsTest < ToolTest
  def need_symbols
    shows_addresses = File.foreach("/proc/kallsyms").first(500).any?(/\A0*[^0 ]/)
    need(shows_addresses && File.readable?("/sys/kernel/btf/vmlinux"), "root, and a kernel with BTF")
  end

  def refusal(*arguments)
    result = tool("rt-record", "-o", "app.rtf", *arguments, "--", "touch", "ran")
    assert_equal 125, result.status, result.err
    assert_empty Dir.children(@dir)
    result.err
  end

  def test_a_dry_run_lists_what_the_globs_name
    need_symbols
    result = tool!("rt-record", "--dry-run", "--kernel", "vfs_re?d", "--kernel-allow", "vfs_*link [vmlinux]",
                   "--kernel-allow", "do_exit", "--kernel-deny", "vfs_unlink")
    rows = result.out.lines.to_h { |line| line.split.first(2).reverse }
    links = File.read("/proc/kallsyms").scan(/ [tT] (vfs_\w*link)$/).flatten
    assert_equal [*links, "vfs_read", "do_exit"].sort, rows.keys.grep_v(/\./).sort
    assert_equal %w[entry follow skip skip],
                 rows.values_at("vfs_read", "vfs_symlink", "vfs_unlink", "do_exit")
    assert_match(/would follow \d+ kernel functions \(1 entry\) with /, result.err)
    assert_empty Dir.children(@dir)
  end

  def test_mistakes_are_named
    need_symbols
    assert_match(/--kernel 'vfs_nothing\*' matches no function/,
                 refusal("--dry-run", "--kernel", "vfs_nothing*"))
    assert_match(/--kernel-deny '\[absent\]' matches no .*lsmod/,
                 refusal("--dry-run", "--kernel", "vfs_read", "--kernel-deny", "[absent]"))
    assert_match(/'a,b' is no glob .* repeat the option/, refusal("--dry-run", "--kernel", "a,b"))
    assert_match(/'ENOPE' is no error's name/,
                 refusal("--dry-run", "--kernel", "vfs_read", "--errors", "ENOPE"))
    assert_match(/'up' is no kind of branch/, refusal("--dry-run", "--kernel", "vfs_read", "--lbr=up"))
  end

  def test_a_kernel_without_kprobes_is_explained
    need_symbols
    need(!File.exist?("/sys/bus/event_source/devices/kprobe"), "a kernel without kprobes")
    assert_match(/can't trace its functions with kprobes, because it was built without them .*fentry/,
                 refusal("--kernel", "vfs_read"))
  end
end
