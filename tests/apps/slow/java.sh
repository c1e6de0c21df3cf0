#!/usr/bin/env bash
# javac, the JVM, and Maven with Debian's repository of plug-ins.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/../harness.bash"

mkdir -p src/main/java
cat >src/main/java/Main.java <<'EOF'
import java.nio.file.*;
import java.util.stream.LongStream;

public class Main {
  public static void main(String[] arguments) throws Exception {
    System.out.println(LongStream.rangeClosed(1, 1000000).parallel().sum());
    WatchService watcher = FileSystems.getDefault().newWatchService();
    Path directory = Files.createTempDirectory(Path.of("."), "watched");
    directory.register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
    new ProcessBuilder("touch", directory + "/made").start().waitFor();
    System.out.println(watcher.take().pollEvents().get(0).context());
  }
}
EOF

check javac <<'EOF'
javac -d classes src/main/java/Main.java
java -cp classes Main
--- prints
500000500000
made
EOF

plugin() {
  local versions=("/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin"/*)
  echo "<plugin><artifactId>maven-$1-plugin</artifactId><version>${versions[0]##*/}</version></plugin>"
}
cat >pom.xml <<EOF
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>program</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
  </properties>
  <build><plugins>$(for name in compiler jar resources surefire; do plugin "$name"; done)</plugins></build>
</project>
EOF

check Maven <<'EOF'
cp -rL /usr/share/maven-repo repository 2>/dev/null || true
mvn --offline --batch-mode -Dmaven.repo.local="$PWD/repository" package 2>&1 |
  grep -oE 'BUILD \w+|ERROR.*'
java -cp target/program-1.jar Main
--- prints
BUILD SUCCESS
500000500000
made
EOF
