import com.alibaba.fastjson2.JSON;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.TimestampExtractor;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

/**
 * Kafka Streams, which only counts by user in a tumbling hour. Its store is in memory, with no
 * changelog. The topic is keyed by user, so nothing is repartitioned.
 */
public class WithKafkaStreams {
    private static final String STORE = "counts";

    public static void main(String[] arguments) throws InterruptedException {
        Job job = Job.of(arguments);
        KafkaStreams streams = new KafkaStreams(topology(job), settings(job));
        // Without a changelog, a partition that moved to another thread would lose its counts.
        streams.pause();
        streams.start();
        while (!isBalanced(streams, job)) {
            Thread.sleep(50);
        }
        streams.resume();
        Stopwatch took = Stopwatch.time(job);
        List<Long> users;
        do { // The last event is noted just before it reaches the store.
            users = stored(streams);
        } while (users.stream().mapToLong(count -> count).sum() < job.total);
        took.answer(users, Map.of());
    }

    private static Topology topology(Job job) {
        Serde<Job.Visit> visits = Serdes.serdeFrom(
                (topic, visit) -> JSON.toJSONBytes(visit),
                (topic, value) -> JSON.parseObject(value, Job.Visit.class));
        // Its windows begin on the full hour, so the times are moved instead.
        long offset = job.windowOffset();
        TimestampExtractor times = (record, latest) -> ((Job.Visit) record.value()).ts - offset;
        Duration hour = Duration.ofMillis(Job.HOUR);
        var store = Materialized.<String, Long>as(Stores.inMemoryWindowStore(STORE, hour, hour, false))
                .withLoggingDisabled()
                .withCachingDisabled();
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(job.topic, Consumed.with(Serdes.String(), visits).withTimestampExtractor(times))
                .peek((user, visit) -> Stopwatch.COUNTED.increment())
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(hour))
                .count(store);
        return builder.build();
    }

    private static Properties settings(Job job) {
        Properties settings = job.consumerSettings();
        settings.put("application.id", "count-" + UUID.randomUUID());
        settings.put("num.stream.threads", Job.THREADS);
        settings.put("max.task.idle.ms", -1);
        return settings;
    }

    private static boolean isBalanced(KafkaStreams streams, Job job) {
        if (streams.state() != KafkaStreams.State.RUNNING) {
            return false;
        }
        var tasks = streams.metadataForLocalThreads().stream()
                .mapToInt(thread -> thread.activeTasks().size())
                .summaryStatistics();
        return tasks.getSum() == job.partitions && tasks.getMax() - tasks.getMin() <= 1;
    }

    private static List<Long> stored(KafkaStreams streams) {
        var type = QueryableStoreTypes.<String, Long>windowStore();
        List<Long> counts = new ArrayList<>();
        try (var rows = streams.store(StoreQueryParameters.fromNameAndType(STORE, type)).all()) {
            rows.forEachRemaining(row -> counts.add(row.value));
        }
        return counts;
    }
}
