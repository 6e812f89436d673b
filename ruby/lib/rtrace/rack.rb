# frozen_string_literal: true

require_relative "../rtrace"

module Rtrace
  # Rack middleware that makes each request a span: `use Rtrace::Rack`. The span lasts until the application
  # returns, so a body that is streamed later isn't in it.
  class Rack
    ID = %r{(?<=/)(?:\d+|[\h-]{16,})(?=[/.]|\z)}.freeze

    # A block, given the request's env after the application has run, returns the span's name.
    def initialize(app, &namer)
      @app = app
      @namer = namer
    end

    def call(env)
      id = Rtrace.started? && ::RtraceAgent.begin_span(path_name(env))
      return @app.call(env) unless id

      begin
        @app.call(env)
      ensure
        ::RtraceAgent.end_span(id, final_name(env))
      end
    end

    private

    # Requests that differ only in an id are one kind. The query is left out, since it may hold secrets.
    def path_name(env)
      path = (env["SCRIPT_NAME"].to_s.b + env["PATH_INFO"].to_s.b).gsub(ID, ":id")
      [env["REQUEST_METHOD"], path].join(" ").force_encoding(Encoding::UTF_8)
    end

    # A namer's mistake must not fail requests only while somebody records.
    def final_name(env)
      @namer ? @namer.call(env) : route_name(env)
    rescue StandardError
      nil
    end

    def route_name(env)
      route = env["action_dispatch.request.path_parameters"]
      return env["sinatra.route"] unless route.is_a?(Hash) && route[:controller]

      "#{route[:controller]}##{route[:action]}"
    end
  end
end
