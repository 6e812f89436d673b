# frozen_string_literal: true

# Says in a capture what the program is doing. While nobody records, each method does nothing but yield.
# RtraceAgent exists once rt-record has loaded its agent, which may be long after this file.
module Rtrace
  class Error < StandardError; end

  autoload :Rack, File.expand_path("rtrace/rack", __dir__)
  autoload :Recorder, File.expand_path("rtrace/recorder", __dir__)

  class << self
    # Records the block as a span of time, and returns its value.
    def span(name)
      id = defined?(::RtraceAgent) && ::RtraceAgent.begin_span(name)
      return yield unless id

      begin
        yield
      ensure
        ::RtraceAgent.end_span(id, nil)
      end
    end

    # Records that something happened now.
    def mark(name)
      ::RtraceAgent.mark(name) if defined?(::RtraceAgent)
      nil
    end

    # Records a line of text. A block makes the text, and is called only while somebody records.
    def log(text = nil)
      ::RtraceAgent.log(block_given? ? yield : text) if started?
      nil
    end

    # Records that a quantity now has this value.
    def counter(name, value)
      ::RtraceAgent.counter(name, value) if defined?(::RtraceAgent)
      nil
    end

    # Begins or resumes the recording of this process. False if there is no recorder, or it had begun.
    def start
      defined?(::RtraceAgent) ? ::RtraceAgent.start : false
    end

    # Pauses it. False if there is no recorder, or it was paused.
    def stop
      defined?(::RtraceAgent) ? ::RtraceAgent.stop : false
    end

    def started?
      defined?(::RtraceAgent) ? ::RtraceAgent.started? : false
    end

    # Records the block, and every thread meanwhile, into a capture. Returns the block's value.
    # The options are rt-record's: `trace: %w[calls gc], min_duration: "1ms", rate: 999`.
    def record(path, trace: %w[calls gc], **options, &block)
      Recorder.new(path, trace: trace, **options).around(&block)
    end
  end
end
