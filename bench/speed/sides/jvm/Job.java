import com.alibaba.fastjson2.JSON;
import java.util.Properties;

/** The topic that a side is to count, as its last argument gives it in JSON. */
public class Job {
    static final int THREADS = Runtime.getRuntime().availableProcessors();
    static final long HOUR = 3_600_000;

    public String address;
    public String topic;
    public int partitions;
    public long total;
    /** No event is older than this, in epoch milliseconds. */
    public long since;

    /** The fields that a windowed count by user needs. The parser skips the rest. */
    public static class Visit {
        public long ts;
        public String user;
    }

    static Job of(String[] arguments) {
        return JSON.parseObject(arguments[arguments.length - 1], Job.class);
    }

    /** How far past the full hour a tumbling hour must begin, to hold every event. */
    long windowOffset() {
        return since % HOUR;
    }

    /** The settings of a consumer that is tuned to read a backlog. */
    Properties consumerSettings() {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", address);
        settings.put("max.poll.records", "10000");
        settings.put("receive.buffer.bytes", "-1");
        settings.put("enable.metrics.push", "false");
        return settings;
    }
}
