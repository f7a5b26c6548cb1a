<?xml version="1.0"?>
<ruleset name="prism-harness-native">
    <file>php/src</file>
    <file>__test__</file>
    <file>examples</file>
    <file>bench/probes/php-driver.php</file>
    <arg name="extensions" value="php"/>
    <rule ref="PSR12"/>
    <rule ref="Generic.PHP.RequireStrictTypes"/>
    <rule ref="Generic.PHP.Syntax"/>
</ruleset>
