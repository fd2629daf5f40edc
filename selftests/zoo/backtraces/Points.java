// SPDX-License-Identifier: GPL-2.0
// Calls JVM_TotalMemory() below a recursion, a callback, an exception and a thread, and prints each stack.
import java.util.Arrays;
import java.util.Comparator;

public class Points extends Thread implements Comparator<Integer> {
	static int t_point(int value) {
		StringBuilder names = new StringBuilder();

		for (StackTraceElement frame : new Throwable().getStackTrace()) {
			if (frame.getMethodName().startsWith("t_"))
				names.insert(0, ' ').insert(1, frame.getMethodName());
		}
		System.out.println(names.substring(1));
		return Runtime.getRuntime().totalMemory() > 0 ? value : 0;
	}

	static int t_descend(int depth) {
		return depth > 0 ? t_descend(depth - 1) + 1 : t_point(0);
	}

	public int compare(Integer a, Integer b) {
		return t_point(a - b);
	}

	static void t_fail() {
		t_point(0);
		throw new IllegalStateException();
	}

	static void t_pass() {
		t_fail();
	}

	static void t_main() {
		t_descend(3);
		Arrays.sort(new Integer[] { 2, 1 }, new Points());
		try {
			t_pass();
		} catch (IllegalStateException expected) {
			t_point(0);
		}
		t_descend(1);
	}

	public void run() {
		t_descend(2);
	}

	public static void main(String[] arguments) throws InterruptedException {
		Thread other = new Points();

		// The pauses let the recorder copy what was compiled or patched.
		for (int round = 0; round < 4; round++) {
			t_main();
			Thread.sleep(1500);
		}
		other.start();
		other.join();
	}
}
