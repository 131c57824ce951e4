<Server port="-1">
  <Service name="Catalina">
    <Connector address="$HOST" port="$PORT" />
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost">
        <Context path="" docBase="$DIR" defaultWebXml="$DIR/web.xml">
          <JarScanner scanClassPath="false" />
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
