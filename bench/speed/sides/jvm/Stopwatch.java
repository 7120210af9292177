import com.alibaba.fastjson2.JSON;
import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/** Times a side from a quarter of its backlog to the end, and answers as timing.py does. */
record Stopwatch(long events, double wall, double cpu) {
    /** The events that the side's threads have counted so far. */
    static final LongAdder COUNTED = new LongAdder();

    /** Waits until the side has counted the whole job. */
    static Stopwatch time(Job job) throws InterruptedException {
        var system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        long untimed = waitFor(job.total / 4);
        long wall = System.nanoTime(), cpu = system.getProcessCpuTime();
        waitFor(job.total);
        return new Stopwatch(
                job.total - untimed,
                (System.nanoTime() - wall) / 1e9,
                (system.getProcessCpuTime() - cpu) / 1e9);
    }

    /** Prints the times, the profile of these users' counts and any other counts, and exits. */
    void answer(Iterable<Long> users, Map<String, Object> others) {
        Map<String, Long> profile = new HashMap<>();
        users.forEach(count -> profile.merge(count.toString(), 1L, Long::sum));
        Map<String, Object> counts = new HashMap<>(others);
        counts.put("profile", profile);
        var result = Map.of("events", events, "wall", wall, "cpu", cpu, "counts", counts);
        System.out.println(JSON.toJSONString(result));
        System.exit(0);
    }

    private static long waitFor(long events) throws InterruptedException {
        while (COUNTED.sum() < events) {
            Thread.sleep(5);
        }
        return COUNTED.sum();
    }
}
