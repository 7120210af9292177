import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses segment.ms, as MSK Serverless does, for topics whose names start with "managed". */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("managed") && request.configs().containsKey("segment.ms")) {
            throw new PolicyViolationException("segment.ms cannot be set");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
