<?xml version="1.0" encoding="UTF-8"?>
<!-- The class path of Hive 2.3 in one JVM, on local MapReduce and embedded Derby. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>skep</groupId>
  <artifactId>hive2</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.hive</groupId><artifactId>hive-exec</artifactId><version>2.3.10</version>
      <exclusions>
        <exclusion><groupId>jdk.tools</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.hive</groupId><artifactId>hive-metastore</artifactId><version>2.3.10</version>
      <exclusions>
        <exclusion><groupId>jdk.tools</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.hbase</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>co.cask.tephra</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client</artifactId><version>2.10.2</version>
      <exclusions>
        <exclusion><groupId>jdk.tools</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
