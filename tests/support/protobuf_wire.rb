# frozen_string_literal: true

require "stringio"
require "zlib"

# Protocol buffers, written and read without a schema.
module ProtobufWire
  def varint(number)
    number %= 2**64
    number < 128 ? number.chr.b : ((number % 128) + 128).chr.b + varint(number / 128)
  end

  # A protocol buffer from [field, value] pairs. A value is a number, a string or a message.
  def protobuf(fields)
    fields.map do |number, value|
      next varint(number * 8) + varint(value) if value.is_a?(Integer)

      bytes = value.is_a?(Array) ? protobuf(value) : value.b
      varint((number * 8) + 2) + varint(bytes.size) + bytes
    end.join.b
  end

  def read_varint(input)
    byte = input.readbyte
    byte < 128 ? byte : byte - 128 + (read_varint(input) * 128)
  end

  # { field => its values }, each a number or bytes.
  def protobuf_fields(bytes)
    input = StringIO.new(bytes)
    fields = Hash.new { |all, number| all[number] = [] }
    until input.eof?
      number, type = read_varint(input).divmod(8)
      fields[number] << (if type.zero?
                           read_varint(input)
                         else
                           input.read(type == 1 ? 8 : read_varint(input))
                         end)
    end
    fields
  end

  # The fields of each packet of a Perfetto trace, with the compressed ones opened.
  def perfetto_packets(trace)
    protobuf_fields(trace)[1].map { |packet| protobuf_fields(packet) }.flat_map do |packet|
      packet[50].empty? ? [packet] : perfetto_packets(Zlib.inflate(packet[50].first))
    end
  end
end
