"""Java projects that Maven or Gradle builds."""
