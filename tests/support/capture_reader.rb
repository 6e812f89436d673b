# frozen_string_literal: true

require "open3"
require "zlib"

# A second reader of captures, written from schema/format.md and sharing nothing with format/.
#
#   capture = CaptureReader.read("app.rtf")
#   capture.events(:sample).map { |sample| [sample.thread.name, sample.stack.map(&:name), sample[:weight]] }
#
# It is for tests: it holds every event in memory, and enforces none of the limits on size.
module CaptureReader
  # Not a capture, or one that needs a newer reader.
  class Refused < StandardError; end

  # A payload that breaks the specification although its checksum is right.
  class Malformed < StandardError; end

  # `damage` lists :junk, :cut, :checksum, :malformed, :missing and :unfinished, in the order met.
  Capture = Struct.new(:runs, :chunks, :damage, :synopses) do
    # Those of the given kinds, or all. Each thread's are in time order.
    def events(*kinds)
      all = runs.flat_map(&:events)
      kinds.empty? ? all : all.select { |event| kinds.include?(event.kind) }
    end

    def threads
      runs.flat_map { |run| run.threads.values }
    end

    def processes
      runs.flat_map { |run| run.processes.values }
    end

    def complete?
      damage.empty?
    end
  end

  # `processes` and `threads` map keys to the latest rows. `meta` is the user's, `facts` the recorder's.
  Run = Struct.new(:id, :wall_origin, :monotonic_origin, :start, :period, :meta, :facts, :processes, :threads,
                   :events, keyword_init: true)
  Chunk = Struct.new(:offset, :header_size, :major, :minor, :features, :run_id, :sequence, :epoch, :flags,
                     :packed_size, :plain_size, :crc, :first_time, :last_time)
  ProcessRow = Struct.new(:key, :pid, :inner_pid, :parent_pid, :command, :runtime, :jit)
  ThreadRow = Struct.new(:key, :process, :tid, :inner_tid, :name)
  Function = Struct.new(:name, :file, :definition_line, :kind, :module, :build_id, :offset)
  Frame = Struct.new(:function, :line) do
    %i[name file kind module build_id offset].each { |field| define_method(field) { function[field] } }
  end

  # `thread` is the row as of the event's chunk, or nil. `event[:weight]` is a field by the specification's
  # name, and a call has `:method`. A stack is an array of frames, outermost first.
  Event = Struct.new(:kind, :time, :thread, :fields) do
    def [](field)
      fields.fetch(field)
    end

    def stack
      fields.fetch(:stack)
    end

    # When it happened.
    def moment
      time - fields.fetch(:late, 0)
    end
  end

  KINDS = {
    1 => %i[sample begin weight stack state count],
    2 => %i[call_stack fiber stack restated],
    3 => %i[fiber id restated],
    4 => %i[gc duration mark sweep cycle flags reason stack],
    5 => %i[thread_start],
    6 => %i[thread_exit],
    7 => [:thread_state, :state, :restated, nil, :unknown],
    8 => %i[process_exit process kind value],
    9 => %i[lost count reason],
    10 => %i[notice text],
    11 => %i[end reason],
    12 => %i[raise class stack],
    13 => %i[alloc weight class stack],
    14 => %i[retained weight class stack process thread],
    15 => %i[span_begin id earlier name restated],
    16 => %i[span_end id name unfinished],
    17 => %i[mark name],
    18 => %i[log text],
    19 => %i[counter value name],
    20 => %i[malloc bytes count samples stack],
    21 => %i[free bytes count samples],
    22 => %i[leaked bytes count samples stack process thread],
    23 => %i[syscall late duration result name error stack unfinished],
    24 => %i[probe late name arguments stack],
    25 => %i[kernel_stack late duration stack command error frames calls branches omitted],
    26 => %i[kernel_call lead duration result result_kind error place offset depth arguments],
    27 => %i[branch from from_offset to to_offset],
    28 => %i[amount value samples blocks measure stack class timed primary]
  }.freeze
  STATES = %i[cpu gc gvl_wait blocked runnable].freeze
  METHOD_KINDS = %i[ruby c marker native kernel].freeze
  LOST = "[lost]"
  LOST_METHOD = Function.new(LOST, "", 0, :marker, "", "", 0).freeze
  LOST_FRAME = Frame.new(LOST_METHOD, 0).freeze

  def self.signed(value)
    value.even? ? value / 2 : -(value + 1) / 2
  end

  def self.read(path)
    parse(File.binread(path))
  end

  def self.parse(bytes)
    Parser.new(bytes.b).capture
  end

  # A position in some bytes.
  class Cursor
    def initialize(bytes)
      @bytes = bytes
      @at = 0
    end

    def done?
      @at == @bytes.bytesize
    end

    def byte
      @at += 1
      @bytes.getbyte(@at - 1) or raise Malformed, "out of bytes"
    end

    def take(size)
      raise Malformed, "out of bytes" if size > @bytes.bytesize - @at

      @at += size
      @bytes.byteslice(@at - size, size)
    end

    def varint
      value = 0
      0.step(63, 7) do |shift|
        part = byte
        value |= (part & 127) << shift
        return value if part < 128 && value.bit_length <= 64
      end
      raise Malformed, "varint too long"
    end

    def sized
      Cursor.new(take(varint))
    end

    def columns
      Array.new(varint) { [varint, sized] }.to_h.tap { |set| set.default = Zeros }
    end

    # Yields a table's next `width` values and its columns, once for each row.
    def each_row(width)
      count = varint
      set = columns
      count.times { yield(*Array.new(width) { |id| set[id].varint }, set) }
    end
  end

  # An absent column.
  module Zeros
    def self.varint
      0
    end
  end

  # One epoch's strings, methods, frames and stacks.
  class Tables
    def initialize
      @strings = [""]
      @methods = [nil]
      @frames = [nil]
      @stacks = [nil]
      @resolved = { 0 => [].freeze }
    end

    # Fills in what lost chunks defined, and forgets what a malformed one did.
    def resize(block)
      [[@strings, LOST], [@methods, LOST_METHOD], [@frames, LOST_FRAME], [@stacks, [0, LOST_FRAME]]]
        .each do |table, filler|
        size = block.varint + 1
        raise Malformed, "a table shrank" if size < table.size

        table.fill(filler, table.size...size)
      end
    end

    def sizes
      [@strings, @methods, @frames, @stacks].map(&:size)
    end

    def truncate(sizes)
      [@strings, @methods, @frames, @stacks].zip(sizes) { |table, size| table.slice!(size..) }
      @resolved.select! { |id, _| id < @stacks.size }
    end

    def add_strings(block)
      block.each_row(2) do |size, encoding, columns|
        raise Malformed, "an empty string" if size.zero? || !columns.key?(2)

        @strings << columns[2].take(size).force_encoding(find_encoding(encoding))
      end
    end

    def add_methods(block)
      block.each_row(7) do |name, file, line, kind, *native|
        known = Function.new(string(name), string(file), CaptureReader.signed(line),
                             METHOD_KINDS.fetch(kind, :other), string(native[0]), string(native[1]),
                             native[2])
        @methods << (known.name.equal?(LOST) ? LOST_METHOD : known)
      end
    end

    def add_frames(block)
      block.each_row(2) { |id, line| @frames << Frame.new(function(id), CaptureReader.signed(line)) }
    end

    def add_stacks(block)
      block.each_row(2) do |distance, frame|
        raise Malformed, "no such parent" unless distance.between?(1, @stacks.size)

        @stacks << [@stacks.size - distance, entry(@frames, frame)]
      end
    end

    def string(id)
      entry(@strings, id)
    end

    def function(id)
      entry(@methods, id)
    end

    def stack(id)
      @resolved[id] ||= begin
        frames = []
        at = id
        until at.zero?
          at, frame = entry(@stacks, at)
          frames << frame
        end
        frames.reverse.freeze
      end
    end

    private

    def entry(table, id)
      (id < table.size && table[id]) or raise Malformed, "no entry #{id}"
    end

    def find_encoding(id)
      id.zero? ? Encoding::UTF_8 : Encoding.find(string(id))
    rescue ArgumentError
      Encoding::BINARY
    end
  end

  # Adds one payload to a run.
  class Payload
    BLOCKS = { 6 => :metadata, 7 => :run_row, 8 => :processes, 9 => :threads, 10 => :events }.freeze
    TABLES = { 2 => :add_strings, 3 => :add_methods, 4 => :add_frames, 5 => :add_stacks }.freeze

    def initialize(run, tables)
      @run = run
      @tables = tables
      @events = []
    end

    def read(cursor)
      raise Malformed, "no sizes block" unless cursor.varint == 1

      @tables.resize(cursor.sized)
      sizes = @tables.sizes
      read_block(cursor.varint, cursor.sized) until cursor.done?
      @run.events.concat(@events)
    rescue Malformed
      @tables.truncate(sizes) if sizes
      raise
    end

    private

    def read_block(type, block)
      @tables.public_send(TABLES[type], block) if TABLES.key?(type)
      send(BLOCKS[type], block) if BLOCKS.key?(type)
    end

    def metadata(block)
      block.each_row(3) do |scope, key, value|
        (scope.zero? ? @run.meta : @run.facts)[@tables.string(key)] = @tables.string(value)
      end
    end

    def run_row(block)
      block.each_row(4) do |wall, monotonic, start, period|
        @run.wall_origin = wall
        @run.monotonic_origin = monotonic
        @run.start ||= start
        @run.period = period
      end
    end

    def processes(block)
      block.each_row(7) do |*row|
        @run.processes[row[0]] = ProcessRow.new(*row[0, 4], *row[4, 3].map { |id| @tables.string(id) })
      end
    end

    def threads(block)
      block.each_row(5) do |key, owner, tid, inner_tid, name|
        @run.threads[key] = ThreadRow.new(key, process(owner), tid, inner_tid, @tables.string(name))
      end
    end

    def process(key)
      @run.processes[key] ||= ProcessRow.new(key, 0, 0, 0, LOST, "", "")
    end

    def events(block)
      key = block.varint
      thread = key.zero? ? nil : (@run.threads[key] ||= ThreadRow.new(key, nil, 0, 0, LOST))
      unit = block.varint
      lanes = Array.new(block.varint) { lane(block, thread, unit) }.flatten(1)
      @events.concat(lanes.each_with_index.sort_by { |event, index| [event.time, index] }.map(&:first))
    end

    def lane(block, thread, unit)
      count = block.varint
      time = block.varint
      columns = block.columns
      raise Malformed, "a lane lacks codes or times" unless columns.key?(0) && columns.key?(1)

      @sampled_until = 0
      (1..count).map do
        step = columns[1].byte
        time += step == 255 ? step + columns[2].varint : step
        kind, fields = decode(columns[0].varint, columns)
        kind && Event.new(kind, time * unit, thread, fields)
      end.compact
    end

    def decode(code, columns)
      return [:return, {}] if code.zero?
      return [:call, { method: @tables.function(code - 63) }] if code >= 64

      kind, *names = KINDS[code]
      fields = names.each_with_index.select(&:first).to_h do |name, index|
        [name, resolve(kind, name, columns[(16 * code) + index].varint)]
      end
      [kind, fields]
    end

    def resolve(kind, name, value)
      case [kind, name]
      when %i[sample begin] then @sampled_until += value
      when %i[sample weight] then value.tap { @sampled_until += value }
      when %i[counter value] then [value].pack("Q<").unpack1("G")
      else resolve_by_name(name, value)
      end
    end

    def resolve_by_name(name, value)
      case name
      when :stack, :place, :from, :to then @tables.stack(value)
      when :state then STATES.fetch(value) { raise Malformed, "no such state" }
      when :reason, :text, :class, :name, :error, :arguments, :command then @tables.string(value)
      when :result then CaptureReader.signed(value)
      when :restated, :unknown, :unfinished, :timed, :primary then !value.zero?
      else value
      end
    end
  end

  # What the last chunk of a large piece says of it. `run` has its metadata and its last rows.
  class Synopsis < Payload
    Epoch = Struct.new(:bytes, :chunks, :first_time, :last_time, :unit, :thread_rows)
    OWN_BLOCKS = { 12 => :add_epochs, 13 => :add_counts, 14 => :add_uses, 15 => :add_remarks }.freeze

    # `counts` maps a kind to how many are stored and count. A use is [kind, field, text], and a remark
    # [epoch, event].
    attr_reader :run, :epochs, :counts, :uses, :remarks

    def self.within(payload)
      until payload.done?
        type = payload.varint
        block = payload.sized
        return new(block) if type == 11
      end
    end

    def initialize(block)
      super(Run.new(meta: {}, facts: {}, processes: {}, threads: {}, events: []), Tables.new)
      @epochs = []
      @counts = {}
      @uses = []
      @remarks = []
      read(block)
    end

    private

    def read_block(type, block)
      OWN_BLOCKS.key?(type) ? send(OWN_BLOCKS[type], block) : super
    end

    def add_epochs(block)
      block.each_row(6) do |bytes, chunks, step, span, unit, thread_rows|
        last = step + (epochs.last&.last_time || 0)
        epochs << Epoch.new(bytes, chunks, last - span, last, unit, thread_rows)
      end
    end

    def add_counts(block)
      block.each_row(3) do |code, stored, counted|
        counts[{ 0 => :return, 64 => :call }[code] || KINDS.dig(code, 0)] = [stored, counted]
      end
    end

    def add_uses(block)
      block.each_row(2) do |column, string|
        uses << [*KINDS[column / 16]&.values_at(0, (column % 16) + 1), @tables.string(string)]
      end
    end

    def add_remarks(block)
      block.each_row(7) do |epoch, code, time, _on_thread, *values|
        kind, *names = KINDS[code]
        fields = names.zip(values).to_h { |name, value| [name, resolve(kind, name, value)] }
        remarks << [epoch, Event.new(kind, time, nil, fields)]
      end
    end
  end

  # Finds the chunks, and sorts them into runs and epochs.
  class Parser
    FRAME_MAGIC = [0x184D2A57].pack("V")
    SIGNATURE = "RTRACE\x1A\n".b
    STARTS_EPOCH = 1
    STARTS_PIECE = 2
    ENDS_PIECE = 4
    HAS_SYNOPSIS = 8

    attr_reader :capture

    def initialize(bytes)
      @bytes = bytes
      @capture = Capture.new([], [], [], [])
      chunk = find_header(0) or raise Refused, "not a capture"
      capture.damage << :junk if chunk.offset.positive?
      chunk = read_chunk(chunk) while chunk
      capture.damage << :unfinished if @piece_open
    end

    private

    def find_header(from)
      while (at = @bytes.index(FRAME_MAGIC, from))
        header = header_at(at)
        return parse_header(at, header) if header

        from = at + 1
      end
    end

    def header_at(at)
      return unless @bytes.byteslice(at + 8, 8) == SIGNATURE

      size = @bytes.byteslice(at + 4, 4).unpack1("V") + 8
      header = @bytes.byteslice(at, size)
      return unless size.between?(28, 1024) && header.bytesize == size

      header if Zlib.crc32(header[0...-4]) == header[-4..].unpack1("V")
    end

    def parse_header(at, header)
      chunk = Chunk.new(at, header.bytesize, *header.unpack("@16vvV"))
      raise Refused, "format version #{chunk.major}.#{chunk.minor}" if chunk.major > 1
      raise Refused, "required features #{chunk.features}" unless chunk.features.zero?
      return find_header(at + 1) if chunk.major.zero? || header.bytesize < 84

      Chunk.new(*chunk.to_a.first(5), *header.unpack("@24H32V6Q<2"))
    end

    # Returns the next header.
    def read_chunk(chunk)
      run = place(chunk)
      start = chunk.offset + chunk.header_size
      packed = @bytes.byteslice(start, chunk.packed_size)
      if packed.bytesize < chunk.packed_size || Zlib.crc32(packed) != chunk.crc
        following = find_header(start)
        capture.damage << (packed.bytesize < chunk.packed_size && !following ? :cut : :checksum)
        return following
      end
      decode(run, chunk, packed)
      header_after(start + chunk.packed_size)
    end

    def header_after(at)
      following = find_header(at)
      return following if (following&.offset || @bytes.bytesize) == at

      capture.damage << (part_of_header?(@bytes.byteslice(at, 84)) ? :cut : :junk)
      following
    end

    def part_of_header?(rest)
      rest.size < 84 && FRAME_MAGIC.start_with?(rest[0, 4]) && SIGNATURE.start_with?(rest[8, 8].to_s)
    end

    def decode(run, chunk, packed)
      plain, _, status = Open3.capture3("zstd", "-dcq", stdin_data: packed, binmode: true)
      raise Malformed, "bad zstd frame" unless status.success? && plain.bytesize == chunk.plain_size

      Payload.new(run, @tables).read(Cursor.new(plain))
      @piece_open = false if chunk.flags.anybits?(ENDS_PIECE)
      capture.chunks << chunk
      capture.synopses << Synopsis.within(Cursor.new(plain)) if chunk.flags.anybits?(HAS_SYNOPSIS)
    rescue Malformed
      capture.damage << :malformed
    end

    # Returns the chunk's run.
    def place(chunk)
      new_run = !@previous || chunk.run_id != @previous.run_id || chunk.sequence <= @previous.sequence
      skips = new_run || chunk.sequence != @previous.sequence + 1
      capture.damage << :unfinished if @piece_open && (new_run || chunk.flags.anybits?(STARTS_PIECE))
      @piece_open = true
      capture.damage << :missing if skips && chunk.flags.nobits?(STARTS_PIECE)
      new_epoch = new_run || chunk.flags.anybits?(STARTS_EPOCH) || chunk.epoch != @previous.epoch
      @tables = Tables.new if new_epoch
      @previous = chunk
      if new_run
        capture.runs << Run.new(id: chunk.run_id, meta: {}, facts: {}, processes: {}, threads: {}, events: [])
      end
      capture.runs.last
    end
  end
end
