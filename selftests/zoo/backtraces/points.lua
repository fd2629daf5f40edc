-- SPDX-License-Identifier: GPL-2.0
-- Calls getppid() below callbacks and coroutines, and after errors, which unwind the C stack.
local ffi = require("ffi")
ffi.cdef("int getppid(void);")
jit.off()
local function point() return ffi.C.getppid() + 0 end

table.sort({ 2, 1 }, function(a, b) point() return a < b end)
pcall(function() table.sort({ 2, 1 }, function() error("no") end) end)
point()
local turn = coroutine.wrap(function() point() coroutine.yield() point() end)
turn()
point()
turn()
string.gsub("a", "a", function() pcall(error) point() end)
point()
