# frozen_string_literal: true

# For a RecordingTest: samples/rails under puma, with its pid in @master and its port in @port.
module PumaCluster
  SAMPLE = File.expand_path("../../samples/rails", __dir__)
  # Debian's puma runs on Debian's Ruby, whichever Ruby the other tests record.
  PUMA = "/usr/bin/puma"

  def teardown
    # Killing only the master would leave its workers behind.
    Process.kill("KILL", -@master) if @children.include?(@master)
    super
  end

  private

  def start_puma(config = File.join(SAMPLE, "puma.rb"))
    need File.executable?(PUMA), "Debian's puma and ruby-railties"
    File.write(path("puma.log"), "")
    @master = background({ "PORT" => "0" }, PUMA, "-C", config, pgroup: true, %i[out err] => path("puma.log"))
    @port = wait_until("puma listens") { puma_log[%r{Listening on http://127\.0\.0\.1:(\d+)}, 1] }
  end

  def puma_log
    File.read(path("puma.log")).tap do |log|
      next unless Process.wait(@master, Process::WNOHANG)

      @children.delete(@master)
      flunk "puma exited:\n#{log}"
    end
  end

  # The pids of all the workers so far, once there have been this many.
  def booted_workers(count)
    wait_until("#{count} workers have booted") do
      pids = puma_log.scan(/Worker \d+ \(PID: (\d+)\) booted/).flatten.map(&:to_i)
      pids if pids.size >= count
    end
  end
end
