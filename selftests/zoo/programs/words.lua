-- SPDX-License-Identifier: GPL-2.0
-- Counts made-up words. The mixer changes from round to round, and the compiled code is flushed.
local mixers = {
	function(hash, value) return (hash * 31 + value) % 1000003 end,
	function(hash, value) return (hash * 17 + value * 3) % 999983 end,
}
local counts, words, hash = {}, 0, 1

for round = 1, 3 * tonumber(arg[1]) do
	local mix = mixers[round % #mixers + 1]

	for i = 0, 9999 do
		local word = "w" .. i % 97

		hash = mix(hash, i)
		if not counts[word] then
			words = words + 1
		end
		counts[word] = (counts[word] or 0) + hash % 2
	end
	if round % 3 == 2 then
		jit.flush()
	end
end
print(words .. " words, checksum " .. hash)
