# frozen_string_literal: true

require "tmpdir"
require_relative "image"

# One boot of one of Debian's kernels under qemu, with no network. It runs steps, and brings back their files.
class Guest
  VERSIONS = %w[6.1 6.12].freeze
  MEMORY = 1024 # megabytes
  SLOT = 1 << 30 # each step's share of the disk, as in init
  BOOT_LIMIT = 600
  BOOT_OPTIONS = "console=ttyS0 loglevel=5 printk.devkmsg=on panic=-1 oops=panic " \
                 "mitigations=off no_timer_check"
  TROUBLE = Regexp.union("WARNING:", "BUG:", "Oops", "Kernel panic", "Call Trace:", "blocked for more than",
                         "detected stall", "LOCKUP", "Out of memory")

  # A shell script. `files` are copied to its directory, `programs` to /bin with their libraries, and
  # `modules` become available to load_module. It is killed after `limit` seconds.
  Step = Struct.new(:name, :script, :files, :programs, :modules, :limit, keyword_init: true) do
    def initialize(files: [], programs: [], modules: [], limit: 600, **rest)
      super
    end
  end

  attr_reader :version, :steps

  # `directory` receives console.log, and a directory for each step that ends.
  def initialize(version, steps, directory, build:, memory: MEMORY)
    @version = version
    @steps = steps
    @directory = directory
    @build = build
    @memory = memory
  end

  def run
    FileUtils.mkdir_p(@directory)
    kernel, status = Open3.capture2("#{__dir__}/fetch", version)
    raise "Linux #{version} couldn't be fetched" unless status.success?

    Dir.mktmpdir("rtrace-guest") do |scratch|
      image = Image.new("#{scratch}/root", kernel.chomp, @build)
      steps.each { |step| image.add_step(step) }
      image.pack("#{scratch}/initrd")
      File.open("#{scratch}/disk", "w") { |disk| disk.truncate(SLOT * [steps.size, 1].max) }
      boot(kernel.chomp, scratch)
      steps.each_with_index { |step, slot| extract(step, "#{scratch}/disk", slot) if seconds(step) }
    end
    self
  end

  def console
    File.read("#{@directory}/console.log", encoding: "UTF-8").scrub.delete("\r")
  end

  def directory_of(step)
    File.join(@directory, step.name)
  end

  # How long a step took, or nil if it didn't end.
  def seconds(step)
    times = console.scan(/guest: \[([\d.]+)\] (?:begin #{step.name}$|end #{step.name},)/).flatten
    Float(times[1]) - Float(times[0]) if times.size == 2
  end

  # What was wrong with the boot as a whole.
  def problems
    log = console
    found = log.lines.grep(TROUBLE).map { |line| "the kernel said: #{line.strip}" }
    found << "Linux #{version} didn't start" unless log.match?(/guest: \S+ Linux #{Regexp.escape(version)}\./)
    taint = log[/guest: \S+ done, tainted (\d+)/, 1]
    found << (taint ? "the kernel is tainted: #{taint}" : "the guest didn't finish") unless taint == "0"
    found
  end

  private

  # One thread runs all the processors. With several, qemu 7 can execute a stale breakpoint while the kernel
  # patches its own code, which is how every kind of probe is attached.
  def command(kernel, scratch)
    %W[qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64,+rdrand -smp 3 -m #{@memory} -nodefaults
       -nic none -display none -serial stdio -no-reboot -kernel #{kernel}/vmlinuz -initrd #{scratch}/initrd
       -drive file=#{scratch}/disk,format=raw,if=none,id=disk,cache=unsafe -device nvme,drive=disk,serial=0
       -append] << BOOT_OPTIONS
  end

  def boot(kernel, scratch)
    log = "#{@directory}/console.log"
    qemu = Process.detach(spawn(*command(kernel, scratch), in: File::NULL, %i[out err] => log))
    # The guest reports at each step, so a long silence is a hang.
    patience = BOOT_LIMIT + (steps.map(&:limit).max || 0)
    nil until qemu.join(1) || Time.now - File.mtime(log) > patience
  ensure
    Process.kill("KILL", qemu.pid) if qemu&.alive?
    qemu&.join
  end

  def extract(step, disk, slot)
    FileUtils.mkdir_p(directory_of(step))
    File.open(disk) do |archive|
      archive.sysseek(slot * SLOT)
      system("tar", "-xmo", "-C", directory_of(step), in: archive) or raise "#{step.name}'s files are damaged"
    end
  end
end
