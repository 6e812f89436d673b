# frozen_string_literal: true

# A few seconds of requests to each worker of the sample app: ruby load.rb [PORT]

require "net/http"

PORT = Integer(ARGV.fetch(0, 9292))
WORKERS = 2
SECONDS = 1.5
# The actions in each phase run side by side in the same worker.
PHASES = [%w[prices stock], %w[export], %w[shipping]].freeze

def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

def connect
  Net::HTTP.start("127.0.0.1", PORT, nil, keep_alive_timeout: 60)
end

def get(connection, action)
  connection.get("/#{action}").tap(&:value).body
end

def keep_two(held, connection)
  held.size < 2 ? held << connection : connection.finish
end

# A connection stays with the worker that accepted it. Returns two for each worker.
def connect_to_each_worker
  by_worker = Hash.new { |hash, pid| hash[pid] = [] }
  200.times do
    Array.new(4) { connect }.each { |connection| keep_two(by_worker[get(connection, "ping")], connection) }
    return by_worker.values if by_worker.values.count { |held| held.size == 2 } == WORKERS
  end
  abort "load.rb: #{WORKERS} workers didn't answer on port #{PORT}"
end

# The time that each request took. Net::HTTP repeats a request whose worker has died.
def repeat(connection, action)
  deadline = now + SECONDS
  times = []
  while (start = now) < deadline
    get(connection, action)
    times << (now - start)
  end
  times
end

$stdout.sync = true
workers = connect_to_each_worker
PHASES.each do |actions|
  clients = actions.each_with_index.map do |action, index|
    workers.map { |connections| Thread.new { repeat(connections[index], action) } }
  end
  actions.zip(clients) do |action, threads|
    times = threads.flat_map(&:value)
    puts format("/%<action>-9s %<count>4d requests, %<mean>4d ms each",
                action: action, count: times.size, mean: 1000 * times.sum / times.size)
  end
end
