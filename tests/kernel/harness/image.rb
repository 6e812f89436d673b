# frozen_string_literal: true

require "fileutils"
require "open3"

class Guest
  # The guest's root file system: busybox, Ruby, strace, the build, and what the steps ask for.
  class Image
    PROGRAMS = %w[busybox /usr/bin/ruby strace].freeze

    def initialize(root, kernel, build)
      @root = root
      @kernel = kernel
      %w[bin proc sys dev tmp etc lib modules steps].each { |name| FileUtils.mkdir_p(path(name)) }
      File.chmod(0o1777, path("tmp"))
      (PROGRAMS + Dir.glob("#{build}/bin/rt-*")).each { |program| add_program(program) }
      File.symlink("busybox", path("bin/sh"))
      FileUtils.cp_r("#{build}/lib/rtrace", path("lib"))
      FileUtils.cp_r(File.expand_path("../programs", __dir__), root)
      FileUtils.install("#{__dir__}/init", root, mode: 0o755)
      FileUtils.cp("#{__dir__}/prelude", path("etc"))
      File.write(path("etc/passwd"), "root:x:0:0::/tmp:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    end

    def add_step(step)
      directory = path("tmp/#{step.name}")
      FileUtils.mkdir(directory, mode: 0o777)
      FileUtils.cp_r(step.files, directory, preserve: true)
      step.programs.each { |program| add_program(program) }
      step.modules.each { |name| File.write(path("modules/#{name}.order"), add_module(name).join) }
      File.write(path("steps/#{step.name}"), step.script)
      File.write(path("etc/steps"), "#{step.name} #{step.limit}\n", mode: "a")
    end

    def pack(file)
      FileUtils.chmod_R("a+rX", @root)
      system("find . | cpio --quiet -o -H newc -R 0:0", chdir: @root, out: file) or raise "cpio failed"
    end

    private

    def path(name)
      File.join(@root, name)
    end

    def add_program(name)
      found = name.include?("/") ? [name] : ENV.fetch("PATH").split(":").map { |bin| "#{bin}/#{name}" }
      program = found.find { |file| File.executable?(file) } or raise "the guest needs the program #{name}"
      FileUtils.install(program, path("bin"), mode: 0o755)
      Open3.capture2e("ldd", program).first.scan(%r{(?<=\s)/\S+}) do |library|
        FileUtils.mkdir_p(File.dirname(path(library)))
        FileUtils.cp(library, path(library)) unless File.exist?(path(library))
      end
    end

    # Returns the lines that name the modules to load, in order.
    def add_module(name)
      name = name.tr("-", "_")
      file = Dir.glob("#{@kernel}/modules/**/#{name.gsub('_', '[-_]')}.ko{,.xz}").first
      raise "#{@kernel} has no module #{name}" unless file

      bytes = file.end_with?(".xz") ? IO.popen(["xz", "-dc", file], "rb", &:read) : File.binread(file)
      File.binwrite(path("modules/#{name}.ko"), bytes)
      bytes[/\0depends=([^\0]*)/, 1].split(",").flat_map { |other| add_module(other) } << "#{name}\n"
    end
  end
end
