# SPDX-License-Identifier: GPL-2.0
# Counts made-up words, in a thread that takes them from a fiber.
require "zlib"

words = Enumerator.new do |out|
  (2000 * Integer(ARGV[0])).times { |i| out << "w#{i % 97}" }
end
counts = Hash.new(0)
checksum = 0
Thread.new do
  loop do
    word = words.next
    counts[word] += 1
    checksum = Zlib.crc32(word, checksum)
  end
end.join
puts "#{counts.size} words, checksum #{checksum}"
