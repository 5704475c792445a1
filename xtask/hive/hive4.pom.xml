<?xml version="1.0" encoding="UTF-8"?>
<!-- The class path of Hive 4.1 in one JVM, on local Tez and embedded Derby. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>skep</groupId>
  <artifactId>hive4</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.hive</groupId><artifactId>hive-exec</artifactId><version>4.1.0</version></dependency>
    <dependency><groupId>org.apache.hive</groupId><artifactId>hive-metastore</artifactId><version>4.1.0</version></dependency>
    <dependency><groupId>org.apache.tez</groupId><artifactId>tez-dag</artifactId><version>0.10.5</version></dependency>
    <dependency><groupId>org.apache.tez</groupId><artifactId>tez-mapreduce</artifactId><version>0.10.5</version></dependency>
    <dependency><groupId>org.apache.tez</groupId><artifactId>tez-runtime-library</artifactId><version>0.10.5</version></dependency>
    <dependency><groupId>org.apache.tez</groupId><artifactId>tez-runtime-internals</artifactId><version>0.10.5</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-client</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-core</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-common</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-jobclient</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hive</groupId><artifactId>hive-llap-tez</artifactId><version>4.1.0</version></dependency>
    <dependency><groupId>org.apache.derby</groupId><artifactId>derby</artifactId><version>10.14.2.0</version></dependency>
    <dependency><groupId>org.datanucleus</groupId><artifactId>datanucleus-api-jdo</artifactId><version>6.0.3</version></dependency>
    <dependency><groupId>org.datanucleus</groupId><artifactId>datanucleus-rdbms</artifactId><version>6.0.10</version></dependency>
    <dependency><groupId>org.datanucleus</groupId><artifactId>javax.jdo</artifactId><version>3.2.0-release</version></dependency>
    <dependency><groupId>org.apache.curator</groupId><artifactId>curator-client</artifactId><version>5.7.1</version></dependency>
    <dependency><groupId>org.apache.curator</groupId><artifactId>curator-recipes</artifactId><version>5.7.1</version></dependency>
    <dependency><groupId>org.antlr</groupId><artifactId>antlr-runtime</artifactId><version>3.5.2</version></dependency>
    <dependency><groupId>org.antlr</groupId><artifactId>antlr4-runtime</artifactId><version>4.9.3</version></dependency>
    <dependency><groupId>org.springframework</groupId><artifactId>spring-jdbc</artifactId><version>5.3.39</version></dependency>
    <dependency><groupId>com.cronutils</groupId><artifactId>cron-utils</artifactId><version>9.2.1</version></dependency>
    <dependency><groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.14.0</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-core</artifactId><version>2.16.1</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-databind</artifactId><version>2.16.1</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-annotations</artifactId><version>2.16.1</version></dependency>
  </dependencies>
</project>
