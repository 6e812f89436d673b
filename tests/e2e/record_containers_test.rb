# frozen_string_literal: true

require "ruby_copy"

# Targets in other namespaces, and targets whose files are no longer what they loaded.
class RecordContainersTest < RecordingTest
  include RubyCopy

  UNSHARE = %w[unshare --pid --mount --fork --mount-proc --kill-child].freeze

  def test_a_target_in_its_own_pid_and_mount_namespaces
    pid = start_contained(*ruby("states", "four"))
    record!("--pid", pid, "-d", 0.5)
    assert_four_threads
    process, = info["processes"]
    assert_equal [pid, 1], process.values_at("pid", "namespace_pid")
    assert_empty threads.values.map { |thread| thread["tid"].to_s } - Dir.children("/proc/#{pid}/task")
  end

  def test_a_library_that_exists_only_in_the_container
    library = copy_ruby
    File.rename(library, path("library"))
    mount = 'mount -t tmpfs none lib && mv library "$0" && exec "$@"'
    pid = start_contained("sh", "-c", mount, library, *with_copy(ruby("states", "four")))
    File.write(library, "something else")
    assert_includes File.read("/proc/#{pid}/maps"), library
    record!("--pid", pid, "-d", 0.5)
    assert_four_threads
  end

  def test_a_recorder_and_its_target_in_one_container
    need_namespaces
    result = execute(*UNSHARE, *recorder("-o", "app.rtf", "--", *script("burn(0.4)")))
    assert_equal 0, result.status, result.err
    assert_in_delta 0.4, seconds_in(folded("app.rtf"), "Object#burn"), 0.08
  end

  def test_a_ruby_that_was_deleted_or_replaced_after_it_started
    library = copy_ruby
    pid, = start(*with_copy(ruby("states", "four")))
    File.delete(library, path("bin/ruby"))
    assert_includes File.read("/proc/#{pid}/maps"), "#{library} (deleted)"
    record!("--pid", pid, "-d", 0.5)
    assert_four_threads

    [library, "#{library} (deleted)"].each { |name| FileUtils.cp(program("rt-layout"), name) }
    record!("--pid", pid, "-d", 0.5)
    assert_four_threads
  end

  private

  def need_namespaces
    need execute(*UNSHARE, "true").status.zero?, "the right to make namespaces"
  end

  # Returns the pid that the command has outside.
  def start_contained(*command)
    need_namespaces
    parent, = start(*UNSHARE, *command)
    Integer(File.read("/proc/#{parent}/task/#{parent}/children"))
  end
end
