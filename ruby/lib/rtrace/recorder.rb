# frozen_string_literal: true

module Rtrace
  # Runs rt-record on this process, for Rtrace.record.
  class Recorder
    LOOKS = 15_000 # half a minute

    def initialize(path, **options)
      options = { on_full: "wait" }.merge(options)
      options[:trace] = ["spans", *options[:trace]].map { |word| word.to_s.tr("_", "-") }.join(",")
      @arguments = ["--quiet", "--paused", "--no-children", "--output=#{path}", *flags(options)]
    end

    def around
      load_agent
      raise Error, "this process is being recorded already" if RtraceAgent.connected? || !RtraceAgent.offer

      owner = Process.pid
      begin
        launch
        RtraceAgent.start
        yield
      ensure
        # A child that the block forked comes through here too.
        finish if Process.pid == owner
      end
    end

    private

    def flags(options)
      options.flat_map do |key, value|
        flag = "--#{key.to_s.tr('_', '-')}"
        values = value.is_a?(Hash) ? value.map { |pair| pair.join("=") } : Array(value || nil)
        values.map { |each| each == true ? flag : "#{flag}=#{each}" }
      end
    end

    # The one beside this library, as built or installed, or else the first on the PATH.
    def program
      folders = [File.expand_path("../../../bin", __dir__), *ENV.fetch("PATH", "").split(":")]
      found = folders.map { |folder| File.join(folder, "rt-record") }.find { |file| File.executable?(file) }
      found ? File.realpath(found) : raise(Error, "rt-record isn't on the PATH")
    end

    def load_agent
      require File.expand_path("../../lib/rtrace/rtrace_agent.so", program) unless defined?(RtraceAgent)
    rescue LoadError => e
      raise Error, "can't load the agent: #{e.message}"
    end

    # In a group of its own, so that Ctrl-C reaches only the program, whose `ensure` finishes the file.
    def launch
      @pid = Process.spawn([program, "rt-record"], *@arguments, "--pid=#{Process.pid}",
                           in: File::NULL, pgroup: true)
      LOOKS.times do
        return if RtraceAgent.take
        break if reap(Process::WNOHANG)

        sleep 0.002
      end
      raise Error, "rt-record didn't start recording"
    end

    def finish
      RtraceAgent.stop
      RtraceAgent.finish
      return unless @pid && !reap(Process::WNOHANG)

      Process.kill("TERM", @pid)
      reap(0)
    end

    # Whether it has exited. The program may have collected it, with a wait for any child.
    def reap(flags)
      _, status = Process.wait2(@pid, flags) if @pid
      return @pid.nil? unless status

      @pid = nil
      status.success? or raise Error, "rt-record failed, and has said why on stderr"
    rescue Errno::ECHILD
      @pid = nil
      true
    end
  end
end
