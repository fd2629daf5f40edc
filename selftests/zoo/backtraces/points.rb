# SPDX-License-Identifier: GPL-2.0
# Calls getppid() below blocks and fibers, and after exceptions and throws, which are longjmps.
def point = Process.ppid

[2, 1].sort_by { point }
[1].each do
  [1].map { [1].each { raise 'no' } }
rescue RuntimeError
  point
end
catch(:out) { [1].each { [1].map { throw :out } } }
point
fibers = [Fiber.new { [1].each { Fiber.yield; point } }, Fiber.new { [1].map { Fiber.yield; point } }]
fibers.each(&:resume)
point
fibers.reverse.each(&:resume)
point
