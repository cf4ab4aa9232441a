import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Keeps a JVM's compiled code, its compilers and its collector busy. */
class Work {
    public static void main(String[] arguments) {
        for (long round = 0;; round++) {
            String suffix = "-" + round;
            IntStream.range(0, 100_000).mapToObj(i -> Integer.toHexString(i * 31) + suffix).sorted()
                .collect(Collectors.groupingBy(text -> text.substring(0, 2)));
        }
    }
}
