# frozen_string_literal: true

# A rewritten capture gets a new random id each time, which is in its headers and their checksums.
module RunIds
  def without_run_ids(bytes)
    bytes.b.gsub(/(RTRACE\x1A\n.{8}).{16}(.{40}).{4}/mn, '\1\2')
  end
end
