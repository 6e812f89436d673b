# frozen_string_literal: true

# What it costs to refuse a file that is past a limit: the worst of every file and every command.

require_relative "common"
$LOAD_PATH << File.join(ROOT, "tests/support")
require "bombs"

Cost = Struct.new(:seconds, :megabytes, :what)

# The time is that of the processors, which is no less than the wait for an idle machine.
def cost_of(bomb, (name, *arguments))
  said, = Open3.capture2e("time", "-o", "cost", "-f", "%U %S %M", File.join(BIN, name), *arguments)
  unless said.match?(bomb.message)
    abort "#{name} #{arguments.join(' ')} didn't refuse #{bomb.name}: #{said[0,
                                                                             300]}"
  end
  FileUtils.rm_f("out")
  user, system, kibibytes = File.readlines("cost").last.split.map { |figure| Float(figure) }
  Cost.new(user + system, kibibytes * 1024 / 1e6, bomb.name)
end

def costs_of(bombs, commands)
  bombs.flat_map do |bomb|
    File.binwrite("bomb", bomb.bytes)
    commands.map { |command| cost_of(bomb, command) }
  end
end

def report(what, costs)
  slowest = costs.max_by(&:seconds)
  largest = costs.max_by(&:megabytes)
  row "#{what}: most time (#{slowest.what})", format("%.2f s", slowest.seconds), nil, nil, "under 1 s",
      slowest.seconds < 1
  row "#{what}: most memory (#{largest.what})", "#{largest.megabytes.round} MB", nil, nil, "under 256 MB",
      largest.megabytes < 256
end

benchmark "Refusing a file that is past a limit" do
  # rt-view would go on to serve what is left of a damaged capture.
  captures = Bombs::CAPTURES + Bombs::CALLS + Bombs::TIMELINES + Bombs::MALFORMED
  report "#{captures.size} captures, by every command",
         costs_of(Bombs::CAPTURES, Bombs::COMMANDS) + costs_of(Bombs::CALLS, Bombs::FOLLOWERS) +
         costs_of(Bombs::TIMELINES, Bombs::DRAWERS) +
         costs_of(Bombs::MALFORMED, Bombs::COMMANDS.reject { |name, _| name == "rt-view" })
  report "#{Bombs::IMPORTS.size} files to import", costs_of(Bombs::IMPORTS, [%w[rt-convert bomb -o out.svg]])
end
