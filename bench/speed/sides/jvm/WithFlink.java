import com.alibaba.fastjson2.JSON;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/**
 * Flink in one process, which only counts by user in a tumbling hour. It has heap state, object
 * reuse and no checkpoints. Its time ends with the last event, before the window is put out.
 */
public class WithFlink {
    private static final Map<String, String> SETTINGS = Map.of(
            "state.backend.type", "hashmap",
            "pipeline.object-reuse", "true",
            "jobmanager.rpc.address", "127.0.0.1",
            "jobmanager.bind-host", "127.0.0.1",
            "taskmanager.host", "127.0.0.1",
            "taskmanager.bind-host", "127.0.0.1",
            "rest.address", "127.0.0.1",
            "rest.bind-address", "127.0.0.1");

    /** Gives the user and the time as a tuple, which Flink serializes fastest. */
    static class Parse extends AbstractDeserializationSchema<Tuple2<String, Long>> {
        @Override
        public Tuple2<String, Long> deserialize(byte[] value) {
            Job.Visit visit = JSON.parseObject(value, Job.Visit.class);
            return Tuple2.of(visit.user, visit.ts);
        }
    }

    static class Count implements AggregateFunction<Tuple2<String, Long>, long[], Long> {
        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(Tuple2<String, Long> visit, long[] count) {
            Stopwatch.COUNTED.increment();
            count[0]++;
            return count;
        }

        @Override
        public Long getResult(long[] count) {
            return count[0];
        }

        @Override
        public long[] merge(long[] one, long[] other) {
            return new long[] {one[0] + other[0]};
        }
    }

    public static void main(String[] arguments) throws Exception {
        Job job = Job.of(arguments);
        var flink = StreamExecutionEnvironment.createLocalEnvironment(
                Job.THREADS, Configuration.fromMap(SETTINGS));
        var source = KafkaSource.<Tuple2<String, Long>>builder()
                .setProperties(job.consumerSettings())
                .setTopics(job.topic)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setValueOnlyDeserializer(new Parse())
                .build();
        var times = WatermarkStrategy
                .<Tuple2<String, Long>>forBoundedOutOfOrderness(Duration.ofSeconds(10))
                .withTimestampAssigner((visit, stamped) -> visit.f1);
        var hour = TumblingEventTimeWindows.of(
                Duration.ofMillis(Job.HOUR), Duration.ofMillis(job.windowOffset()));
        var counts = flink.fromSource(source, times, "events")
                .keyBy(visit -> visit.f0)
                .window(hour)
                .aggregate(new Count());

        var timing = new FutureTask<>(() -> Stopwatch.time(job));
        Thread timer = new Thread(timing);
        timer.setDaemon(true);
        timer.start();
        List<Long> users = new ArrayList<>();
        counts.executeAndCollect().forEachRemaining(users::add);
        timing.get().answer(users, Map.of());
    }
}
