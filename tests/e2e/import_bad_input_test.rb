# frozen_string_literal: true

require "importing"

# Profiles that were saved again, cut short or damaged are read right, or with a word on what is wrong.
class ImportBadInputTest < ImportTest
  ROUNDS = Integer(ENV.fetch("RT_MUTATIONS", "40"))
  SAVINGS = {
    crlf: ->(text) { text.gsub("\n", "\r\n") },
    cr: ->(text) { text.tr("\n", "\r") },
    bom: ->(text) { "\uFEFF#{text}" },
    powershell: ->(text) { "\uFEFF#{text.gsub("\n", "\r\n")}".encode("UTF-16LE") },
    utf16be: ->(text) { "\uFEFF#{text}".encode("UTF-16BE") },
    utf16_without_bom: ->(text) { text.encode("UTF-16LE") },
    zipped_utf16: ->(text) { Zlib.gzip("\uFEFF#{text}".encode("UTF-16LE")) },
    zipped_in_parts: ->(text) { Zlib.gzip(text.b[0, 9]) + Zlib.gzip(text.b[9..]) },
    zipped_and_padded: ->(text) { Zlib.gzip(text) + ("\0" * 512) },
    blank_lines: ->(text) { "\n \n#{text.gsub("\n", "\n\n")}" },
    trailing_blanks: ->(text) { text.gsub("\n", " \t\n") },
    spaces_for_tabs: ->(text) { text.gsub("\t", "    ") }
  }.freeze

  def test_files_saved_again
    TEXTS.each do |format, text|
      SAVINGS.each { |name, saving| assert_imports STACKS, saving.call(text), label: "#{format} #{name}" }
      assert_equal STACKS, stacks_of(try(text.strip)), format
      assert_imports STACKS.transform_keys { |stack| stack.sub("é") { '\xE9' } }, text.encode("ISO-8859-1"),
                     warning: /other than UTF-8/
    end
  end

  # Nothing shows that a list of lines once had more, or that its last number had more digits.
  def test_files_cut_short
    random = Random.new(8)
    every_format.merge(zipped: Zlib.gzip(FOLDED)).each do |format, content|
      (1...content.bytesize).to_a.sample(ROUNDS, random: random).each do |size|
        part = content.byteslice(0, size)
        result = try(part)
        assert_includes [0, 2], result.status
        next unless result.err.empty? && (format != :perf || part.include?("\n"))

        stacks = stacks_of(result)
        assert_equal 0, result.status
        assert_equal STACKS, stacks, "#{format} #{size}" unless %i[folded perf].include?(format)
        assert(stacks.all? do |stack, value|
                 value <= STACKS.fetch(stack, 0)
               end, "#{part.inspect} gave #{stacks}")
      end
    end
  end

  def mutate(bytes, random)
    at = random.rand(bytes.size)
    words = ["-", "9" * 20, "e99", "[", "]", "{", "}", ",", '"', "\n", "\0", "\xFF", ";", " ", "null", "0"]
    case random.rand(5)
    when 0 then bytes.setbyte(at, random.rand(256))
    when 1 then bytes[at, random.rand(1..20)] = ""
    when 2 then bytes.insert(at, words.sample(random: random).b)
    when 3 then bytes.insert(at, bytes[random.rand(bytes.size), random.rand(60)])
    else bytes[at..] =
           bytes[at..].sub(/\d+/n,
                           %w[0 -1 4294967295 1e18 9223372036854775807 [] {} 0.5].sample(random: random))
    end
  end

  def test_damaged_files
    random = Random.new(Integer(ENV.fetch("RT_SEED", "8")))
    every_format.each_value do |content|
      ROUNDS.times do
        bytes = content.b
        random.rand(1..3).times { mutate(bytes, random) }
        format = %w[folded chrome pprof speedscope rtf].sample(random: random)
        result = tool("rt-convert", save(bytes), "--to", format, "-o", "-", binmode: true)
        assert_includes [0, 2], result.status, bytes.inspect
        refute_match(/impossible value|out of memory|warning: profile:/, result.err, bytes.inspect)
        refute_empty result.err if result.status == 2
      end
    end
  end

  def test_a_warning_keeps_no_folder_in_the_capture
    Dir.mkdir(path("secret"))
    tool!("rt-convert", save("#{FOLDED}junk\n", "secret/old.folded"), "-o", "old.rtf")
    assert_match(/\Art-convert imported old.folded, and skipped/, analyze("info", "old.rtf")["notices"].first)
  end

  def test_errors_in_json_name_their_line
    assert_refuses(/profile: line 4: this isn't valid JSON/, CHROME.sub('"B",', '"B"'))
    assert_refuses(/line 3: the file ends in the middle/, TEXTS[:sampled].lines.first(2).join)
    assert_refuses(/line 10: this isn't valid JSON/, CHROME * 2)
    assert_refuses(/line 10: this isn't valid JSON/, "#{CHROME}\"cut")
  end

  def test_the_memory_budget
    assert_refuses(/memory budget/, (1..100_000).map { |line| "a;f#{line} 1\n" }.join, "--max-memory", "4M")
  end
end
