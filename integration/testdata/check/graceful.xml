<Server port="-1">
  <Service name="Catalina" gracefulStopAwaitMillis="2000">
    <Connector address="$HOST" port="$PORT" bindOnInit="false" />
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost">
        <Context path="" docBase="$DIR" defaultWebXml="$DIR/web.xml">
          <JarScanner scanClassPath="false" />
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
