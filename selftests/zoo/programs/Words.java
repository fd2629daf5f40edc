// SPDX-License-Identifier: GPL-2.0
// Counts made-up words. The mixer changes from round to round, so compiled code is thrown away.
import java.util.HashMap;

public class Words {
	static class Mixer {
		int mix(int hash, int value) {
			return (hash * 31 + value) % 1000003;
		}
	}

	static class OtherMixer extends Mixer {
		int mix(int hash, int value) {
			return (hash * 17 + value * 3) % 999983;
		}
	}

	public static void main(String[] args) {
		HashMap<String, Integer> counts = new HashMap<>();
		int hash = 1;

		for (int round = 0; round < 3 * Integer.parseInt(args[0]); round++) {
			Mixer mixer = round % 3 < 2 ? new Mixer() : new OtherMixer();

			for (int i = 0; i < 10000; i++) {
				String word = "w".concat(Integer.toString(i % 97));

				hash = mixer.mix(hash, i);
				counts.put(word, counts.getOrDefault(word, 0) + (hash & 1));
			}
		}
		System.out.print(counts.size());
		System.out.print(" words, checksum ");
		System.out.println(hash);
	}
}
