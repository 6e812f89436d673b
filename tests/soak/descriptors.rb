# frozen_string_literal: true

# A recorder's descriptors over time, less those that the server accounts for: one for each file that it
# has mapped or that holds debug information, and one for each file in /proc of a thread that is alive.
class Descriptors
  def initialize(recorder)
    @recorder = recorder
    @readings = []
  end

  def measure(server_pids)
    mapped = server_pids.flat_map { |pid| File.read("/proc/#{pid}/maps").scan(%r{ (/.*)$}) }.flatten.uniq
    paths = open_paths
    explained = paths.uniq.select do |path|
      path.start_with?("/usr/lib/debug/") || mapped.include?(path) ||
        (path.match?(%r{\A/proc/\d+/task/}) && File.exist?(path))
    end
    rest = paths.tally.flat_map { |path, count| [path] * (explained.include?(path) ? count - 1 : count) }
    @readings << rest.map { |path| path.gsub(/\d+/, "N") }
  end

  # What the last quarter of the readings has more of than the second, as { path => count }. Each is the
  # median of them, since the recorder follows a birth or a death a moment later.
  def growth
    quarter = @readings.size / 4
    early = @readings[quarter, quarter]
    late = @readings.last(quarter)
    gains = late.flatten.uniq.to_h { |path| [path, median(late, path) - median(early, path)] }
    gains.select { |_, count| count.positive? }
  end

  private

  def median(readings, path)
    readings.map { |paths| paths.count(path) }.sort[readings.size / 2]
  end

  def open_paths
    Dir.glob("/proc/#{@recorder}/fd/*").map do |link|
      File.readlink(link)
    rescue Errno::ENOENT
      nil
    end.compact
  end
end
