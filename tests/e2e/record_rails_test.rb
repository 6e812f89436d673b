# frozen_string_literal: true

require "puma_cluster"
require "recording"

# The walk-through in docs/rails.md: a puma cluster under load, recorded by its master's pid.
class RecordRailsTest < RecordingTest
  include PumaCluster

  def test_each_slow_action_shows_its_cause_while_a_worker_is_replaced
    start_puma
    victim, survivor = booted_workers(2)
    recorder = start_recorder("--pid", @master)

    load, = start(*load_command)
    Process.kill("KILL", victim)
    replacement = booted_workers(3).last
    assert_equal 0, finish(load)
    result = execute(*load_command)
    assert_equal 0, result.status, result.err
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder), recorder_log
    Process.kill("TERM", @master)
    finish(@master)

    assert_complete
    exited = info["processes"].to_h { |process| process.values_at("pid", "exited") }
    assert_equal [false, true, false, false], exited.values_at(@master, victim, survivor, replacement)
    [survivor, replacement].each do |worker|
      assert_cause worker, "prices", "cpu_ns", "ShopController#prices", "Enumerable#sum"
      assert_cause worker, "export", "gc_ns", "ShopController#export", "[gc]"
      assert_cause worker, "shipping", "blocked_ns", "ShopController#shipping", "IO#read"
      assert_cause worker, "stock", "gvl_wait_ns", "Kernel#sleep", "[gvl wait]"
    end
  end

  private

  def load_command
    [RbConfig.ruby, File.join(SAMPLE, "load.rb"), @port]
  end

  # Time spent runnable is left out: it is as long as the machine is busy.
  def assert_cause(worker, action, cause, *frames)
    selection = ["app.rtf", "--pid", worker, "--focus", "^ShopController##{action}$"]
    threads = analyze("threads", *selection)["threads"]
    times = (STATES - ["runnable_ns"]).to_h { |state| [state, threads.sum { |thread| thread[state] }] }
    assert_operator times[cause], :>, times.values.sum / 2, "/#{action} in worker #{worker}: #{times}"
    assert_operator seconds_in(folded(*selection, "--profile", "wall"), *frames), :>,
                    times[cause].fdiv(2 * SECOND), "/#{action} in worker #{worker}: #{frames}"
  end
end
