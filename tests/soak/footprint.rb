# frozen_string_literal: true

# What a process holds over time, read from /proc.
class Footprint
  KIB = 1024

  def initialize(pid)
    @pid = pid
    @readings = []
  end

  def measure
    status = File.read("/proc/#{@pid}/status")
    details = descriptor_details
    @readings << { time: Time.now, memory: Integer(status[/^RssAnon:\s*(\d+)/, 1]) * KIB,
                   descriptors: details.size,
                   mappings: File.foreach("/proc/#{@pid}/maps").count,
                   bpf_objects: details.grep(/^(map|prog|link)_id:/).size,
                   bpf_memory: details.sum { |text| text[/^memlock:\s*(\d+)/, 1].to_i } }
  end

  # In the second quarter of the readings, when all has warmed up, and in the last. Each is the lowest of
  # them: a leak raises that, and a request or a child that happens to be there doesn't.
  def levels(what)
    quarter = @readings.size / 4
    [@readings[quarter, quarter], @readings.last(quarter)].map do |part|
      part.map do |each|
        each.fetch(what)
      end.min
    end
  end

  def growth(what)
    early, late = levels(what)
    late - early
  end

  # The lasting rises of memory between those two levels, as { time => bytes }.
  def rises
    quarter = @readings.size / 4
    floor = Float::INFINITY
    floors = @readings.reverse.map { |each| [each[:time], floor = [floor, each[:memory]].min] }.reverse
    floors[quarter..-quarter].each_cons(2).to_h { |(_, before), (time, after)| [time, after - before] }
  end

  # [["map", id], ["prog", id], ...]
  def bpf_ids
    descriptor_details.flat_map { |text| text.scan(/^(map|prog|link)_id:\s*(\d+)/) }.uniq
  end

  def to_s
    memory = eighths(:memory).map { |bytes| bytes / KIB }.join(" ")
    counts = %i[descriptors mappings bpf_objects].map do |what|
      "#{levels(what).join(' -> ')} #{what.to_s.tr('_', ' ')}"
    end
    ["#{memory} KiB", *counts].join(", ")
  end

  private

  def eighths(what)
    @readings.each_slice(@readings.size.fdiv(8).ceil).map { |part| part.map { |each| each.fetch(what) }.min }
  end

  def descriptor_details
    Dir.glob("/proc/#{@pid}/fdinfo/*").map do |file|
      File.read(file)
    rescue Errno::ENOENT, Errno::ESRCH
      nil
    end.compact
  end
end
