import com.alibaba.fastjson2.JSON;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer on each core, which only counts users and actions in maps of its own. */
public class BareConsumer extends Thread {
    public static class Event {
        public String user;
        public String action;
    }

    private final Job job;
    private final List<TopicPartition> partitions = new ArrayList<>();
    private final Map<String, long[]> users = new HashMap<>(), actions = new HashMap<>();

    BareConsumer(Job job, int number) {
        this.job = job;
        for (int partition = number; partition < job.partitions; partition += Job.THREADS) {
            partitions.add(new TopicPartition(job.topic, partition));
        }
    }

    @Override
    public void run() {
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(job.consumerSettings(), bytes, bytes)) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            while (!partitions.isEmpty() && Stopwatch.COUNTED.sum() < job.total) {
                var records = consumer.poll(Duration.ofMillis(100));
                for (var record : records) {
                    Event event = JSON.parseObject(record.value(), Event.class);
                    users.computeIfAbsent(event.user, key -> new long[1])[0]++;
                    actions.computeIfAbsent(event.action, key -> new long[1])[0]++;
                }
                Stopwatch.COUNTED.add(records.count());
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Job job = Job.of(arguments);
        List<BareConsumer> consumers = new ArrayList<>();
        for (int number = 0; number < Job.THREADS; number++) {
            consumers.add(new BareConsumer(job, number));
        }
        consumers.forEach(Thread::start);
        Stopwatch took = Stopwatch.time(job);
        Map<String, Long> users = new HashMap<>(), actions = new HashMap<>();
        for (BareConsumer each : consumers) {
            each.join();
            each.users.forEach((user, count) -> users.merge(user, count[0], Long::sum));
            each.actions.forEach((action, count) -> actions.merge(action, count[0], Long::sum));
        }
        took.answer(users.values(), Map.of("actions", actions));
    }
}
